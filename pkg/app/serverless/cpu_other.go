//go:build !unix

package serverless

import "time"

// cpuTime only lets the package compile where Lambda does not run.
func cpuTime() time.Duration { return 0 }
