package lambdatest

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// cpuTime returns what all threads of a process have used, or zero once it has exited.
func cpuTime(p *os.Process) time.Duration {
	var used unix.Timespec
	// This is the clock that clock_getcpuclockid(3) names.
	_ = unix.ClockGettime(int32(^p.Pid<<3|2), &used)
	return time.Duration(used.Nano())
}

// peakMemoryMB returns the most that a process has had resident, or zero once it has exited.
func peakMemoryMB(p *os.Process) int {
	process, err := procfs.NewProc(p.Pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus()
	return int(status.VmHWM >> 20)
}
