// Package topology is Gale's SDK: it describes a graph of spouts and bolts.
//
// A tuple is a Go value, usually a struct, whose fields are the named fields
// that groupings refer to. Add components to a [Builder] with [AddSource] or
// [AddSpout], [AddFunc] or [AddBolt], and [AddSink]; join them with the
// groupings of [Stream]; and run the result with cluster.Main.
//
// A tuple that a spout emits with an id is the root of a tree. What a bolt emits
// joins the tree of its input, and the spout hears Ack once every tuple of the
// tree has been processed, or Fail as soon as one has not.
//
// A tuple is shared with its receivers and not copied, so nobody may change what
// it points to once it is emitted. A received tuple is safe to keep.
package topology
