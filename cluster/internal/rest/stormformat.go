package rest

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/config"
)

// decimal is a number as Storm writes a latency or a capacity: a string with three places.
type decimal float64

func (d decimal) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%.3f", float64(d)), nil }

// prettySeconds gives "1h 0m 3s": every unit from the largest that is not zero.
func prettySeconds(seconds int) string {
	text := fmt.Sprintf("%ds", seconds%60)
	if seconds >= 60 {
		text = fmt.Sprintf("%dm %s", seconds/60%60, text)
	}
	if seconds >= 3600 {
		text = fmt.Sprintf("%dh %s", seconds/3600%24, text)
	}
	if seconds >= 86400 {
		text = fmt.Sprintf("%dd %s", seconds/86400, text)
	}
	return text
}

// secondsSince is never negative, though the time may be from another machine's clock.
func secondsSince(then, now time.Time) int { return max(int(now.Sub(then).Seconds()), 0) }

type uptime struct {
	Uptime        string `json:"uptime,omitempty"`
	UptimeSeconds *int   `json:"uptimeSeconds,omitempty"`
}

// uptimeOf is empty if the start is not known.
func uptimeOf(started, now time.Time) uptime {
	if started.IsZero() {
		return uptime{}
	}
	seconds := secondsSince(started, now)
	return uptime{prettySeconds(seconds), &seconds}
}

type hostPort struct {
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
}

// hostPortOf takes an address with or without a port.
func hostPortOf(address string) hostPort {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return hostPort{Host: address}
	}
	number, _ := strconv.Atoi(port)
	return hostPort{host, number}
}

// stormStatus folds Gale's states into Storm's four. As in Storm, a topology that waits for workers is active.
func stormStatus(t api.Topology) string {
	switch t.State {
	case "draining", "unconfirmed":
		return "KILLED"
	case "updating":
		return "REBALANCING"
	case "inactive", "halted", "finished", "failed":
		return "INACTIVE"
	}
	if t.State == "degraded" && slices.ContainsFunc(t.Workers, func(w api.Worker) bool { return w.State == "inactive" }) {
		return "INACTIVE"
	}
	return "ACTIVE"
}

// typedSettings gives numbers and booleans as such, and null for what is unset. A key's default tells its type.
func typedSettings(settings []config.Setting, shown func(key string) bool) map[string]any {
	isText := map[string]bool{}
	for _, s := range config.Defaults().Settings() {
		isText[s.Key] = !json.Valid([]byte(s.Value)) && s.Value != "auto"
	}
	values := map[string]any{}
	for _, s := range settings {
		switch {
		case !shown(s.Key):
		case s.Value == "":
			values[s.Key] = nil
		case isText[s.Key] || !json.Valid([]byte(s.Value)):
			values[s.Key] = s.Value
		default:
			values[s.Key] = json.RawMessage(s.Value)
		}
	}
	return values
}
