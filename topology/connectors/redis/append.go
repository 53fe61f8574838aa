package redis

import (
	"context"
	_ "embed"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/tuple"
)

//go:embed append.lua
var appendScript string

var appendScriptHash = goredis.NewScript(appendScript).Hash()

// appender appends the changes of an updating input to lists or streams. It sends a batch's rows for one key in one
// call of append.lua, which also records how far the key has been written.
type appender struct{ bolt }

// keyAppend is that call for one key.
type keyAppend struct {
	key     string
	args    []any
	records []int
}

// Append implements [applying.Appender].
func (a *appender) Append(ctx context.Context, first applying.Position, rows []tuple.Tuple) error {
	failed := topology.RecordErrors{}
	for calls := a.callsFor(first, rows, failed); len(calls) > 0; {
		commands := make([]goredis.Cmder, len(calls))
		for i, call := range calls {
			commands[i] = goredis.NewCmd(ctx, call.args...)
		}
		a.client.send(ctx, commands)

		var again []*keyAppend
		for i, call := range calls {
			switch err := commands[i].Err(); {
			case err == nil:
			case isReply(err, "NOSCRIPT") && call.args[0] == "evalsha":
				call.args[0], call.args[1] = "eval", appendScript
				again = append(again, call)
			case isReply(err, recordFaults...):
				for _, record := range call.records {
					failed[record] = keyError(call.key, err)
				}
			default:
				return a.client.wrapError(err)
			}
		}
		calls = again
	}
	if len(failed) > 0 {
		return failed
	}
	return nil
}

// callsFor groups the rows by key, and adds those that it cannot encode to failed.
func (a *appender) callsFor(first applying.Position, rows []tuple.Tuple, failed topology.RecordErrors) []*keyAppend {
	var calls []*keyAppend
	byKey := map[string]*keyAppend{}
	for i, row := range rows {
		key, positions, command, err := a.encodeRow(row)
		if err != nil {
			failed[i] = topology.Permanent(err)
			continue
		}
		call := byKey[key]
		if call == nil {
			call = &keyAppend{key: key, args: []any{
				"evalsha", appendScriptHash, 2, key, positions, first.Writer, first.StateID, first.Checkpoint,
				first.Sealed, a.options.TTL.Milliseconds(), a.options.itemsToKeep(),
			}}
			byKey[key] = call
			calls = append(calls, call)
		}
		call.args = append(append(call.args, first.Index+i, len(command)), command...)
		call.records = append(call.records, i)
	}
	return calls
}

func (a *appender) encodeRow(row tuple.Tuple) (key, positions string, command []any, err error) {
	if key, _, err = a.target.render(row); err != nil {
		return "", "", nil, err
	}
	if positions, err = a.companionKey("position", key); err != nil {
		return "", "", nil, err
	}
	command, err = a.write(row, key, "")
	if err == nil && sizeOf(command) > maxCommandBytes {
		err = fmt.Errorf("the command has more than %d bytes", maxCommandBytes)
	}
	return key, positions, command, err
}
