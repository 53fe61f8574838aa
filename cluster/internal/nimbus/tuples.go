package nimbus

// HidesTuples reports whether a topology's workers have said that topology.show.tuples is off.
func (l *leader) HidesTuples(name string) bool {
	t := l.state().Topologies[name]
	return t.GetKeeping().GetHidesTuples() || t.GetCurrent().GetKeeping().GetHidesTuples() ||
		t.GetNext().GetKeeping().GetHidesTuples()
}
