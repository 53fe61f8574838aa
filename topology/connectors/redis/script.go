package redis

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale-stream/gale/topology/tuple"
)

//go:embed change.lua
var script string

var scriptHash any = goredis.NewScript(script).Hash()

// needsScript reports whether a tuple needs several commands. In a Lua script they stop at the first error, and a crash
// of the task cannot come between them.
func (e *encoder) needsScript() bool {
	o := &e.options
	setExpires := o.Type == "string" && o.Operation == "write"
	return o.VersionField != "" || o.TTL > 0 && !setExpires || o.MaxLen > 0 && o.Type == "list"
}

// wrapInScript returns the EVALSHA that runs a command through change.lua, which documents the arguments.
func (e *encoder) wrapInScript(in tuple.Tuple, key, part string, command []any) ([]any, error) {
	o := &e.options
	args := append(make([]any, 0, 9+len(command)), "evalsha", scriptHash)
	if o.VersionField == "" {
		args = append(args, 1, key, "", "")
	} else {
		version, err := versionIn(in, o.VersionField, o.Operation == "delete")
		if err != nil {
			return nil, err
		}
		versions, err := e.companionKey("version", key)
		if err != nil {
			return nil, err
		}
		place := "key"
		if e.target.part != nil {
			place = ":" + part
		}
		args = append(args, 2, key, versions, version, place)
	}
	return append(append(args, o.TTL.Milliseconds(), o.itemsToKeep()), command...), nil
}

// itemsToKeep returns the length to which a script trims a list, or zero.
func (o *BoltOptions) itemsToKeep() int64 {
	if o.Type == "list" {
		return o.MaxLen
	}
	return 0
}

// companionKey names the hash that stores a key's versions or positions. The name is unique to the key, and is in the
// same cluster hash slot.
func (e *encoder) companionKey(kind, key string) (string, error) {
	if !strings.Contains(key, "}") {
		return "gale:" + kind + ":{" + key + "}", nil
	}
	_, afterBrace, _ := strings.Cut(key, "{")
	if strings.Index(afterBrace, "}") <= 0 && len(e.options.Cluster) > 0 {
		return "", fmt.Errorf("key %.200q has a } but no hash tag, so its %ss cannot be kept in its slot", key, kind)
	}
	return "gale:" + kind + "::" + key, nil
}

// versionIn returns a field's version as 42 digits that sort in version order: a sign digit, a major and a minor number
// of 20 digits each, and a last digit that is 1 for a delete, so that a delete wins a tie.
func versionIn(in tuple.Tuple, field string, deletes bool) (string, error) {
	value, err := nonNullField(in, field)
	if err != nil {
		return "", err
	}
	text := tuple.Text(value)
	negative, major, minor, ok := parseVersion(text)
	if !ok {
		return "", fmt.Errorf("field %q is %.40q, and a version must be a 64-bit integer, "+
			"an RFC 3339 time or a stream entry's id", field, text)
	}
	digit := func(set bool) int {
		if set {
			return 1
		}
		return 0
	}
	return fmt.Sprintf("%d%020d%020d%d", digit(!negative), major, minor, digit(deletes)), nil
}

// parseVersion returns a negative major number in two's complement, which preserves the order of negative numbers.
func parseVersion(text string) (negative bool, major, minor uint64, ok bool) {
	if n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64); err == nil {
		return n < 0, uint64(n), 0, true
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t.Unix() < 0, uint64(t.Unix()), uint64(t.Nanosecond()), true
	}
	first, second, isID := strings.Cut(text, "-")
	major, err := strconv.ParseUint(first, 10, 64)
	if err == nil && isID {
		minor, err = strconv.ParseUint(second, 10, 64)
	}
	return false, major, minor, err == nil
}
