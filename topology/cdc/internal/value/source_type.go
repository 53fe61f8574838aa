package value

import "strings"

// SourceType tells more of a string or JSON column than its type does, so that a warehouse can give it the type
// that it has in its source. It is one of the constants, an array, or empty. It changes nothing in the lake.
type SourceType string

// The source types other than arrays.
const (
	SourceUUID  SourceType = "uuid"
	SourceJSON  SourceType = "json"
	SourceJSONB SourceType = "jsonb"
)

// ArrayOf returns the source type of an array. Its elements are uuid, or have a name that [ParseType] reads.
func ArrayOf(element string) SourceType { return SourceType(element + "[]") }

// Element returns what was given to [ArrayOf].
func (s SourceType) Element() (element string, isArray bool) {
	return strings.CutSuffix(string(s), "[]")
}
