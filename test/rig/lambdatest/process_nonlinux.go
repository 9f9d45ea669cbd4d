//go:build !linux

package lambdatest

import (
	"os"
	"time"
)

// Only Linux is measured, so elsewhere a function's CPU and memory have no limit.

func cpuTime(*os.Process) time.Duration { return 0 }

func peakMemoryMB(*os.Process) int { return 0 }
