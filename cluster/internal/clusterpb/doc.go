// Package clusterpb holds the protobuf messages that the daemons store and exchange.
package clusterpb

// Protocol is the version of what daemons, clients and workers say to each
// other, and OldestProtocol the earliest that this release still understands.
const (
	Protocol       = 1
	OldestProtocol = 1
)
