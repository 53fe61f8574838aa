package letters

import (
	"context"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/deadletter"
)

// AnswerFromAll puts a question to each box, and tells of those that fail among the problems.
// A listing goes through the boxes as if they were one.
func AnswerFromAll(ctx context.Context, boxes []deadletter.Box, q api.LettersQuestion) (sum api.Letters) {
	pageEnded := false
	for _, box := range boxes {
		answer, err := Answer(ctx, box, q)
		if err != nil {
			answer.Problems = []string{err.Error()}
		}
		sum.Add(answer.Letters)
		pageEnded = pageEnded || q.Skip+len(answer.Letters.Letters) < answer.Total
		q.Skip, q.Limit = max(q.Skip-answer.Total, 0), q.Limit-len(answer.Letters.Letters)
		if pageEnded {
			q.Limit = 0
		}
	}
	return sum
}
