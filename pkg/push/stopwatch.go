package push

import "time"

// stopwatch measures waiting. It leaves out the time that a host with a small share of a CPU spends
// on its own work, such as signing and shaking hands, for which no endpoint is to blame.
type stopwatch struct {
	busy    func() time.Duration
	started time.Time
	wasBusy time.Duration
}

func (p *Pusher) startStopwatch() stopwatch {
	return stopwatch{p.options.BusyTime, time.Now(), p.options.BusyTime()}
}

func (s stopwatch) waited() time.Duration { return time.Since(s.started) - (s.busy() - s.wasBusy) }
