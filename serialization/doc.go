// Package serialization turns tuples into bytes and keys into stable hashes.
//
// Structs, protobuf messages and types with a registered codec are all written
// in the protobuf wire format. Most programs need only [Register], and only for
// a type that the builder reports it cannot serialize.
//
// A struct field's number is its position, counted from 1, so new fields go at
// the end. The tag `gale:"name,7"` sets the field's name, its number or both,
// and `gale:"-"` leaves it out.
//
// Stored state is matched to a later version of its type by the fields' names.
// The tag `gale:",was=Old"` declares that a field was renamed, and
// `gale:",drops=Old"` that it is new and the stored field Old is to be dropped.
package serialization
