package nimbus

import (
	"maps"
	"slices"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/serialization"
)

// maxTasks is the most tasks of one component: one for each key group.
const maxTasks = serialization.KeyGroups

// checkSizes refuses the numbers with which no worker could start.
func checkSizes(in api.Change) error {
	for _, component := range slices.Sorted(maps.Keys(in.Tasks)) {
		if tasks := in.Tasks[component]; tasks > maxTasks {
			return badRequest("%q cannot have %d tasks; the most is %d", component, tasks, maxTasks)
		}
	}
	for _, component := range slices.Sorted(maps.Keys(in.Executors)) {
		executors, tasks := in.Executors[component], in.Tasks[component]
		if executors > maxTasks {
			return badRequest("%q cannot have %d executors; the most is %d", component, executors, maxTasks)
		}
		if tasks != 0 && executors > tasks {
			return badRequest("%q cannot have %d executors for %d tasks; each executor needs a task",
				component, executors, tasks)
		}
	}
	return nil
}
