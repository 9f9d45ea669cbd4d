package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// handlers is the concurrency of kurir's consumer, and window how far senders may get ahead of any consumer.
	handlers = 100
	window   = 1000
)

// measure takes one figure of a server that has an empty queue.
type measure func(*server) (float64, error)

// runner is one side of a race.
type runner struct {
	name   string
	target float64
	// run starts what it needs, and takes one figure. It is nil for a runner that takes no part.
	run func(*bench, measure) (float64, error)
}

func kurirBy(through door, target float64) runner {
	return runner{through.name, target, func(b *bench, take measure) (figure float64, err error) {
		err = b.withKurir(through, func(s *server) error {
			figure, err = take(s)
			return err
		})
		return figure, err
	}}
}

// earlierBy is the binary that -before names, if any.
func (b *bench) earlierBy(through door, target float64) runner {
	if b.before == "" {
		return runner{}
	}
	earlier := *b
	earlier.kurir, earlier.profiles = b.before, ""
	return runner{"the earlier binary", target, func(_ *bench, take measure) (float64, error) {
		return kurirBy(through, 0).run(&earlier, take)
	}}
}

func stockJetStream(p peer, target float64) runner {
	p.dial = dialJetStream
	return runner{p.name, target, func(b *bench, take measure) (float64, error) {
		return b.withPeer(p, func(s *server) (float64, error) {
			if err := p.createQueue(s); err != nil {
				return 0, err
			}
			return take(s)
		})
	}}
}

// race compares the first runner with the others. They take turns, since the machine drifts, and each
// is given its median.
func (b *bench) race(work string, take measure, runners ...runner) error {
	runners = slices.DeleteFunc(runners, func(r runner) bool { return r.run == nil })
	rates := make([][]float64, len(runners))
	for range b.rounds {
		for i, r := range runners {
			rate, err := r.run(b, take)
			if err != nil {
				return fmt.Errorf("%s: %w", work, err)
			}
			rates[i] = append(rates[i], rate)
		}
	}
	medians := make([]yardstick, len(runners))
	for i, r := range runners {
		slices.Sort(rates[i])
		medians[i] = yardstick{r.name, rates[i][b.rounds/2], r.target}
	}
	printRate(work, runners[0].name, medians[0].value, medians[1:]...)
	return nil
}

func (b *bench) cycleRace(work string, l load, runners ...runner) error {
	return b.race(work, func(s *server) (float64, error) { return s.cycleAndCheck(l, b.duration, &ledger{}) }, runners...)
}

// cycleThrift returns the messages that are sent, received and deleted for each second of the server's CPU.
func (b *bench) cycleThrift(s *server, l load) (float64, error) {
	var book ledger
	before, err := s.cpuSeconds()
	if err == nil {
		_, err = s.cycleAndCheck(l, b.duration, &book)
	}
	after, cpuErr := s.cpuSeconds()
	return float64(book.got.count.Load()) / (after - before), errors.Join(err, cpuErr)
}

// consumerRate has the clients send singly while the client library's own consumer takes the messages.
func (b *bench) consumerRate(s *server) (rate float64, err error) {
	var book ledger
	ahead := make(chan struct{}, window)
	d, err := s.dial(s)
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancel(context.Background())
	consumed := make(chan error, 1)
	go func() {
		defer stop()
		consumed <- d.(subscriber).consume(ctx, queueName, func(body []byte) {
			book.got.add(body)
			select {
			case <-ahead:
			default: // a duplicate, which the ledger reports
			}
		})
	}()
	err = s.profile("consumer", b.duration, func() error {
		elapsed, err := together(s, s.dial, b.clients, func(d driver) (err error) {
			bodies := newBodies(1, usualSize)
			for start := time.Now(); err == nil && time.Since(start) < b.duration; {
				select {
				case ahead <- struct{}{}:
					err = d.send(queueName, book.issue(bodies))
				case <-ctx.Done():
					return errors.New("the consumer has stopped")
				}
			}
			return err
		})
		rate = float64(book.got.count.Load()) / elapsed.Seconds()
		return err
	})
	if err == nil {
		err = until(func() (bool, error) { return book.owed(1) <= 0, nil })
	}
	stop()
	return rate, errors.Join(err, <-consumed, book.check(1))
}
