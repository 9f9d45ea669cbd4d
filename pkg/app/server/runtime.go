package server

import (
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
)

// ballastBytes is the garbage that may pile up between collections on top of the runtime's usual
// share. A busy server with a small heap would otherwise collect hundreds of times a second.
const ballastBytes = 64 << 20

// ballast is never touched, so it counts as live heap without being resident. Unlike a higher GOGC it
// does not multiply a large heap, and unlike a memory limit it cannot make the collector thrash.
//
// A Builder grows without clearing. Make clears the whole of a slice whose first page has been used
// before, as it may have been once the collector has run.
var ballast strings.Builder

// spareProcs are added to GOMAXPROCS on a machine of one or two cores. Under load a thread is nearly
// always in fsync, and holds one of Go's processors while requests wait for it.
const spareProcs = 2

// TuneRuntime suits Go's runtime to a server, except where the operator has set its own variables.
// Call it once.
func TuneRuntime() {
	if procs := runtime.GOMAXPROCS(0); procs <= spareProcs && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(procs + spareProcs)
	}
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast.Grow(ballastBytes)
	}
}

// saturated reports whether several goroutines are waiting for each of Go's processors.
func saturated() bool {
	samples := [...]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}, {Name: "/sched/gomaxprocs:threads"}}
	metrics.Read(samples[:])
	return samples[0].Value.Uint64() >= 2*samples[1].Value.Uint64()
}
