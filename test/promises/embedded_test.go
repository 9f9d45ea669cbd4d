package promises_test

import (
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/kurir-mq/kurir/test/target"
)

// anyPorts has every start of the binary choose new ports.
var anyPorts = target.Flags("--listen=127.0.0.1:0", "--rocketmq-listen=127.0.0.1:0")

func siteOf(tg *target.Target) site { return site{tg.URL, tg.Fact("rocketmq")} }

func (r *run) someLoad() { r.load(20 + r.random.Int64N(40)) }

func kills(r *run) {
	tg := target.Start(r.t, anyPorts)
	r.start(siteOf(tg))
	for range *rounds {
		r.someLoad()
		r.disconnect(tg.Kill)
		tg.Restart()
		r.connect(siteOf(tg))
		r.tally["kills"]++
	}
	r.someLoad()
}

func powerCuts(r *run) {
	m := r.startMachine()
	for range *rounds {
		r.someLoad()
		m.cutPower()
		// A long outage lets the dead drainers' leases lapse, so that later cuts meet pushes too.
		if r.random.IntN(3) == 0 {
			r.clocks.jump(30 * time.Second)
		}
	}
	r.someLoad()
	r.clocks.jump(30 * time.Second)
}

func diskFaults(r *run) {
	m := r.startMachine()
	r.load(100)

	// Consumers must be able to make room, dead letters and all.
	m.disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 100 << 30, AvailBytes: 200 << 20})
	r.awaitFailures(20)
	r.drain()
	m.disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 100 << 30, AvailBytes: 50 << 30})
	r.tally["nearly full disks"]++

	full := func(errorfs.Op) error { return syscall.ENOSPC }
	badSync := func(op errorfs.Op) error {
		if isSync(op) {
			return syscall.EIO
		}
		return nil
	}
	for round := range *rounds {
		r.someLoad()
		m.fail([]func(errorfs.Op) error{badSync, full}[round%2])
		r.awaitFailures(20)
		r.tally["failing disks"]++
		// Only a power cut shows whether a success in the meantime was false.
		if round%4 == 0 || round%4 == 3 {
			m.cutPower()
		}
		m.fault.Store(nil)
	}
	r.someLoad()
	r.clocks.jump(30 * time.Second)
}

func clockJumps(r *run) {
	r.startMachine()
	for round := range *rounds {
		r.load(100)
		r.await("retentions to be changed", r.retentionsChanged.Load)
		// The long jump outlasts the shortest retention.
		r.clocks.jump([]time.Duration{-3 * time.Second, 70 * time.Second, 3 * time.Second}[round%3])
		r.tally["clock jumps"]++
	}
	r.someLoad()
}
