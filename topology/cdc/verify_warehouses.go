package cdc

import (
	"context"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/warehouse"
)

func ignoreWarehouse(string, *warehouse.Client, []*table.Table) {}

// verifyWarehouses returns no verdict if no warehouse takes any of the tables.
func (p *Pipeline) verifyWarehouses(ctx context.Context, specs []table.Spec, o VerifyOptions) ([]MirrorVerdict, error) {
	if !slices.ContainsFunc(specs, p.isLoaded) {
		return nil, nil
	}
	var verdicts []MirrorVerdict
	compare := func(name string, client *warehouse.Client, tables []*table.Table) {
		v := verifier{client: client, patience: catchUpWithin}
		for _, t := range tables {
			var verdict MirrorVerdict
			if o.Repair {
				verdict = v.repair(ctx, t)
			} else {
				verdict.Verdict = v.verify(ctx, t)
			}
			verdict.Warehouse, verdict.Table = name, t.String()
			verdicts = append(verdicts, verdict)
		}
	}
	err := p.inWarehouses(ctx, o.Table, o.Warehouse, compare)
	return verdicts, err
}

// isLoaded reports whether any warehouse takes a table.
func (p *Pipeline) isLoaded(spec table.Spec) bool {
	return slices.ContainsFunc(p.Warehouse, func(w Warehouse) bool { return w.takes(spec.TableID) })
}

// repair loads what the warehouse lacks, since the pipeline may be stopped, and rebuilds a table that is still wrong.
func (v *verifier) repair(ctx context.Context, t *table.Table) (result MirrorVerdict) {
	_, err := v.client.Load(ctx, t)
	result.Verdict = v.verify(ctx, t)
	if found := result.Verdict; found.State == stateWrong {
		_, err = v.client.Restore(ctx, t, time.Time{})
		if err == nil {
			result = MirrorVerdict{Verdict: v.verify(ctx, t), Repaired: found.Wrong, Repairs: found.Differences}
		}
	}
	if err != nil && result.State != stateEqual {
		result.Notes = append(result.Notes, "it could not be loaded: "+err.Error())
	}
	return result
}
