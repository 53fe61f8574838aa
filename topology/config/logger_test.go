package config_test

import (
	"strings"
	"testing"

	"github.com/gale-stream/gale/topology/config"
)

func TestLoggerHasTheConfiguredLevelAndFormat(t *testing.T) {
	for format, want := range map[string]string{"text": "msg=shown", "json": `"msg":"shown"`} {
		var out strings.Builder
		logger := with(t, config.Set("log.level", "warn"), config.Set("log.format", format)).Logger(&out)
		logger.Info("hidden")
		logger.Warn("shown")
		if got := out.String(); !strings.Contains(got, want) || strings.Contains(got, "hidden") {
			t.Errorf("%s: the log is %q", format, got)
		}
	}
}
