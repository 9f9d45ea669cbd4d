package embedded

import (
	"math"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// diskReserve, or an eighth of a smaller disk, is kept for deletes and for the compactions that
	// turn them into free space. Items that drain a backlog may use half of it.
	diskReserve = 256 << 20
	// maxSublevels is how far compaction may fall behind. Each sublevel slows every read.
	maxSublevels = 48
	// trickleBytes is what each account may still append in a second beyond that, until compaction is
	// twice as far behind. It stops a flood, and spares the accounts that had no part in it.
	trickleBytes = 2 << 20
	// entryOverhead is roughly what a lane's entry takes without its payload.
	entryOverhead = 64

	recheckBytes = 4 << 20
	recheckPause = time.Second
)

var (
	errDiskFull = model.Errorf(model.Busy,
		"the server's disk is nearly full; messages can be received and deleted, but not sent")
	errBehind = model.Errorf(model.Busy, "messages are arriving faster than the disk can take them; try again later")
)

// pressure says what a store is refusing. The zero value is nothing.
type pressure struct {
	refusal error
	// trickles says that each account's trickleBytes are still taken.
	trickles bool
	// exhausted says that not even the items that drain a backlog are taken.
	exhausted bool
}

// gauge measures the pressure. Before is the last measurement.
type gauge interface {
	measure(before pressure) pressure
}

// admission turns new messages away before the disk makes everything fail.
type admission struct {
	mu sync.Mutex
	pressure
	checked time.Time
	bytes   int
	// trickled holds what each account has appended under pressure, in the second from trickleStart.
	trickled     map[string]int
	trickleStart time.Time
}

func (a *admission) admit(g gauge, account string, bytes int, drains bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes += bytes
	if a.bytes >= recheckBytes || time.Since(a.checked) >= recheckPause {
		a.bytes, a.checked, a.pressure = 0, time.Now(), g.measure(a.pressure)
	}
	if drains && !a.exhausted || a.trickles && a.trickle(account, bytes) {
		return nil
	}
	return a.refusal
}

func (a *admission) trickle(account string, bytes int) bool {
	if time.Since(a.trickleStart) >= time.Second {
		a.trickled, a.trickleStart = map[string]int{}, time.Now()
	}
	before := a.trickled[account]
	a.trickled[account] = before + bytes
	return before < trickleBytes
}

func (e *engine) measure(before pressure) pressure {
	now := e.pressure()
	if now.refusal != nil && before.refusal == nil {
		e.logger.Warn("the store refuses new messages", "reason", now.refusal)
	}
	return now
}

// diskRoom returns the free bytes, and how many of them are kept back.
func (e *engine) diskRoom() (free, reserve uint64) {
	disk, err := e.folder.disk()
	if err != nil {
		// Where free space cannot be measured, the fuse is the only guard.
		return math.MaxUint64, diskReserve
	}
	return disk.Free, disk.Reserve
}

func (e *engine) pressure() pressure {
	if free, reserve := e.diskRoom(); free < reserve {
		return pressure{refusal: errDiskFull, exhausted: free < reserve/2}
	}
	if sublevels := e.db.Metrics().Levels[0].Sublevels; sublevels > maxSublevels {
		return pressure{refusal: errBehind, trickles: sublevels <= 2*maxSublevels}
	}
	return pressure{}
}
