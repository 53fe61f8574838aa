// Package wirepb holds the protobuf messages that tasks exchange. Programs that
// only build and run topologies have no use for it.
package wirepb
