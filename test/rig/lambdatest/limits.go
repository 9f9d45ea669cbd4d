package lambdatest

import (
	"fmt"
	"time"
)

const (
	// maxDescriptors is Lambda's limit on open files and sockets.
	maxDescriptors = 1024
	// coreMemory is the memory, in MB, that comes with one whole core.
	coreMemory = 1769
	// cpuPeriod is the time for which a function can save up its share of a core.
	cpuPeriod = 20 * time.Millisecond
	// memoryPeriod is how often a running function's memory is read. A peak between two readings counts.
	memoryPeriod = 100 * time.Millisecond
)

// memoryError says that an instance passed its memory.
type memoryError struct{ peakMB, limitMB int }

func (e memoryError) Error() string {
	return fmt.Sprintf("the function took %d MB of its %d", e.peakMB, e.limitMB)
}

// withDescriptorLimit returns the command that runs a binary under Lambda's limit.
func withDescriptorLimit(binary string) []string {
	return []string{"/bin/sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0"`, maxDescriptors), binary}
}

// checkMemory fails if the process has ever held more than its function's memory.
func (in *instance) checkMemory() error {
	in.peakMB = max(in.peakMB, peakMemoryMB(in.cmd.Process))
	if limit := in.function.settings.MemorySize; in.peakMB > limit {
		return memoryError{in.peakMB, limit}
	}
	return nil
}

// governor holds a process to a share of a core without root, by stopping it while it is in debt.
type governor struct {
	share float64
	// credit is the CPU time that the process may still use. It is negative when it has used too much.
	credit time.Duration
	// used is the process's CPU time as of at.
	used time.Duration
	at   time.Time
}

func newGovernor(memoryMB int, used time.Duration, now time.Time) *governor {
	g := &governor{share: float64(memoryMB) / coreMemory, used: used, at: now}
	g.credit = g.earned(cpuPeriod)
	return g
}

func (g *governor) earned(in time.Duration) time.Duration {
	return time.Duration(float64(in) * g.share)
}

// debt takes the process's CPU time so far, and returns how long it must now stand still.
func (g *governor) debt(used time.Duration, now time.Time) time.Duration {
	// An exited process reads as zero.
	used = max(used, g.used)
	g.credit = min(g.credit+g.earned(now.Sub(g.at))-(used-g.used), g.earned(cpuPeriod))
	g.used, g.at = used, now
	return time.Duration(float64(max(-g.credit, 0)) / g.share)
}
