package flow

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// retrySettings returns a component's settings. A bolt that sets no tries or backoff
// of its own takes them from the spouts upstream, whose records it retries.
func retrySettings(host driver.Host) *config.Config {
	own, common := host.Component(), &host.Plan().Config
	settings := own.Config
	var upstream []*config.Config
	for _, c := range host.Plan().Components {
		if c.Feeds(own) {
			upstream = append(upstream, &c.Config)
		}
	}
	if host.Plan().Checkpointed {
		inherit(&settings, common, upstream, func(c *config.Config) *int { return &c.MaxTries })
		inherit(&settings, common, upstream, func(c *config.Config) *time.Duration { return &c.RetryBackoff })
		inherit(&settings, common, upstream, func(c *config.Config) *time.Duration { return &c.MaxRetryBackoff })
	}
	return &settings
}

// inherit sets a field that has the topology's value to the greatest upstream.
func inherit[T int | time.Duration](
	own, common *config.Config,
	upstream []*config.Config,
	field func(*config.Config) *T,
) {
	if *field(own) == *field(common) && len(upstream) > 0 {
		*field(own) = *field(slices.MaxFunc(upstream, func(a, b *config.Config) int { return cmp.Compare(*field(a), *field(b)) }))
	}
}
