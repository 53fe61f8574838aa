package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/statedisk"
	"github.com/gale-stream/gale/topology/tuple"
)

// diskReadMemoryBytes is the memory limit while a share on disk is read. The size of the block cache follows from it.
const diskReadMemoryBytes = 192 << 20

// printDatabases prints some key groups of a share that was on disk. It copies their files to a temporary folder.
func (p *statePrinter) printDatabases(part *wirepb.Part, share *wirepb.Share, groups statedisk.Groups) error {
	hasGroups := func(d *wirepb.Database) bool {
		return int(d.FirstGroup) <= groups.Last && groups.First < int(d.FirstGroup)+len(d.Keys)
	}
	if !slices.ContainsFunc(share.Databases, hasGroups) {
		return nil
	}
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), diskReadMemoryBytes)))

	ctx, stop := signal.NotifyContext(p.Ctx, os.Interrupt, syscall.SIGTERM) // so that the files are deleted
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	folder := statedisk.NewFolder(ctx, "", &p.settings)
	needle := p.needle(serialization.Shape(part.KeyShape))
	spec := statedisk.Spec{Groups: groups, Blobs: p.point, OnDiskFull: cancel}
	err := folder.Each(ctx, spec, share, func(r statedisk.Record) error {
		if !bytes.Contains(r.Key, needle) {
			return nil
		}
		return p.print(part, share, checkpoint.Record{Key: r.Key, Value: r.Value, Expires: r.Expires})
	})
	return errors.Join(cmp.Or(context.Cause(ctx), err), folder.Close())
}

// needle returns bytes that every encoded key has if --key selects it, so that the others need not be decoded.
func (p *statePrinter) needle(shape serialization.Shape) []byte {
	if zero, _ := shape.Decode(nil); p.key == nil || zero != "" {
		return nil
	}
	text := strings.Trim(*p.key, `"`)
	if strings.ContainsRune(text, '\ufffd') || strconv.Quote(text) != `"`+text+`"` {
		return nil // It may be stored with other escapes.
	}
	return []byte(text)
}

// likelyGroups returns the key groups of the keys that --key selects, if they are strings or numbers with the usual
// hash. A struct has none, since --key selects it by any of its fields.
func likelyGroups(shape serialization.Shape, wanted string) (groups []int) {
	switch zero, _ := shape.Decode(nil); zero.(type) {
	case string, int64, uint64, bool:
	default:
		return nil
	}
	values := []any{wanted}
	if value, err := new(tuple.Parser).Value([]byte(wanted)); err == nil {
		values = append(values, value)
	}
	hasher, _ := serialization.NewKey[any]() // It fails only for a struct.
	for _, value := range values {
		if hash, err := hasher.Hash(&value); err == nil {
			groups = append(groups, serialization.KeyGroup(hash))
		}
	}
	return slices.Compact(groups)
}
