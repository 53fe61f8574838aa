//go:build !race

package flow

const poisonRecycled = false
