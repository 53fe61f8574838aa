//go:build race

package flow

// poisonRecycled makes a use of a recycled batch fail loudly in race builds.
const poisonRecycled = true
