package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// DefaultVerifyRate is the most rows in a second that [Pipeline.VerifyMirror] reads from a source by default.
const DefaultVerifyRate = 100_000

// The states of a verdict.
const (
	stateEqual   = "equal"
	stateBehind  = "behind"
	stateWrong   = "wrong"
	stateUnknown = "unknown"
)

// VerifyOptions are those of [Pipeline.VerifyMirror].
type VerifyOptions struct {
	// Table, as TABLE or SOURCE.TABLE, and the name of a Warehouse narrow down what is compared.
	Table, Warehouse string
	// Rate is the most rows in a second that are read from a source. Zero means [DefaultVerifyRate].
	Rate int
	// Repair reads the rows that differ again, and brings the warehouses in line with the lake.
	Repair bool
	// SkipSources compares only the warehouses with the lake.
	SkipSources bool
}

// MirrorVerdict is how the lake's table compares with its source, if Source is set.
// Otherwise it is how a warehouse's table compares with the lake's.
type MirrorVerdict struct {
	Source string `json:"source,omitempty"`
	// In the verdict of a source, Rows counts the source's, and a difference is that of the lake's row.
	Verdict
	// Repaired counts the keys that differed before they were repaired, and Repairs names up to 20 of them.
	Repaired int64        `json:"repaired,omitempty"`
	Repairs  []Difference `json:"repairs,omitempty"`
}

// VerifyMirror compares the lake with each PostgreSQL source, and then the warehouses with the lake, as
// [Pipeline.Verify] does. It returns the warehouses' verdicts first. The source may take writes, and the pipeline may
// be running or not.
//
// The mirror is right if all verdicts are equal. A table has one that is not if it is paused or failing,
// or if nothing of its source was compared.
func (p Pipeline) VerifyMirror(ctx context.Context, o VerifyOptions) ([]MirrorVerdict, error) {
	if o.Rate < 0 {
		return nil, fmt.Errorf("the rate is %d, and must be at least 1", o.Rate)
	}
	l, release, err := p.readLake(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	specs, err := p.specs(ctx, l)
	if o.Table != "" && err == nil {
		specs = make([]table.Spec, 1)
		specs[0], err = p.find(ctx, l, o.Table)
	}
	if o.Table == "" && err == nil {
		specs, err = p.withoutLongGone(ctx, l, specs)
	}
	if err != nil {
		return nil, err
	}
	if o.Warehouse != "" { // a mistake in its name should not wait for the sources
		if err := p.inWarehouses(ctx, o.Table, o.Warehouse, ignoreWarehouse); err != nil {
			return nil, err
		}
	}
	var ofSources []MirrorVerdict
	for i := range p.Sources {
		s := &p.Sources[i]
		own := slices.DeleteFunc(slices.Clone(specs), func(spec table.Spec) bool { return spec.Source != s.Name })
		if s.isPostgres() && !o.SkipSources && (o.Table == "" || len(own) > 0) {
			v := &sourceVerifier{pipeline: &p, source: s, lake: l}
			v.rate, v.repair = cmp.Or(o.Rate, DefaultVerifyRate), o.Repair
			ofSources = append(ofSources, v.verifyAll(ctx, own, o.Table == "")...)
		}
	}
	ofWarehouses, err := p.verifyWarehouses(ctx, specs, o)
	if err == nil {
		ofSources, err = p.addUncompared(ctx, specs, ofSources, ofWarehouses, o)
	}
	if err == nil && len(ofSources)+len(ofWarehouses) == 0 {
		err = errors.New("the pipeline has no table yet, so nothing was compared")
	}
	return append(ofWarehouses, ofSources...), cmp.Or(ctx.Err(), err)
}

// withoutLongGone leaves out the tables that the status no longer shows, since they left their source long ago.
func (p *Pipeline) withoutLongGone(ctx context.Context, l lake.Lake, specs []table.Spec) ([]table.Spec, error) {
	for _, s := range p.Sources {
		if !s.isPostgres() || !s.hasPatterns() {
			continue
		}
		standing, err := pgsource.ReadStanding(ctx, l, s.Name)
		if err != nil {
			return nil, err
		}
		specs = slices.DeleteFunc(specs, func(spec table.Spec) bool {
			return spec.Source == s.Name && standing.Effect(spec.Table, !spec.Matched).State == progress.Removed
		})
	}
	return specs, nil
}

// addUncompared says where a source was not compared, and lets no table pass that is paused or failing.
func (p Pipeline) addUncompared(ctx context.Context, specs []table.Spec, ofSources, ofWarehouses []MirrorVerdict,
	o VerifyOptions,
) ([]MirrorVerdict, error) {
	problems, err := p.problemsByTable(ctx, o.SkipSources)
	if err != nil {
		return nil, err
	}
	compared := map[string]bool{}
	for i := range ofSources {
		v := &ofSources[i]
		compared[v.Table] = true
		if len(problems[v.Table]) > 0 && (v.State == stateEqual || v.State == stateBehind && len(v.Notes) == 0) {
			v.State, v.Notes = stateUnknown, append(v.Notes, problems[v.Table]...)
		}
	}
	inWarehouses, loadedSources := map[string][]int{}, map[string]bool{}
	for i, v := range ofWarehouses {
		source, _, _ := strings.Cut(v.Table, ".")
		inWarehouses[v.Table], loadedSources[source] = append(inWarehouses[v.Table], i), true
	}
	for _, spec := range specs {
		if compared[spec.String()] {
			continue
		}
		note, own := p.notCompared(spec.Source), problems[spec.String()]
		for _, i := range inWarehouses[spec.String()] {
			ofWarehouses[i].Notes = append(ofWarehouses[i].Notes, note)
		}
		askedFor := o.Warehouse == "" || len(inWarehouses[spec.String()]) > 0
		if askedFor && (len(own) > 0 || !loadedSources[spec.Source]) {
			ofSources = append(ofSources, verdictWith(spec.TableID, stateUnknown, append(own, note)...))
		}
	}
	return ofSources, nil
}

// problemsByTable returns why tables are paused or failing, by SOURCE.TABLE. It takes the last verification's
// findings only if there is no newer one.
func (p Pipeline) problemsByTable(ctx context.Context, withWrongRows bool) (map[string][]string, error) {
	p.Warehouse = nil
	statuses, err := p.Status(ctx)
	if err != nil {
		return nil, err
	}
	problems := map[string][]string{}
	for _, t := range statuses {
		id := lake.TableID{Source: t.Source, Table: t.Table}
		if !slices.Contains([]string{progress.Paused, progress.Failing, progress.Gone}, t.State) {
			continue
		}
		if t.State == progress.Paused {
			problems[id.String()] = t.Errors
		}
		for _, text := range t.SourceErrors {
			problems[id.String()] = append(problems[id.String()], t.State+": "+text)
		}
		if withWrongRows && t.WrongRows > 0 {
			problems[id.String()] = append(problems[id.String()], wrongRowsError(t.WrongRows).Error())
		}
	}
	return problems, nil
}

func (p *Pipeline) notCompared(source string) string {
	if p.hasSlot(source) {
		return "the source " + source + " was not compared, as was asked"
	}
	return "the source " + source + " was not compared, since Gale reads its change events and not its database"
}

func verdictWith(id lake.TableID, state string, notes ...string) MirrorVerdict {
	return MirrorVerdict{Source: id.Source, Verdict: Verdict{
		Table: id.String(), State: state, Differences: []Difference{}, Notes: append([]string{}, notes...),
	}}
}
