package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	rounds = 3
	// handlers is the concurrency of kurir's consumer, and window how far senders may get ahead of any consumer.
	handlers = 100
	window   = 1000
)

// runner is one side of a race.
type runner struct {
	name   string
	target float64
	// with starts its server, with an empty queue.
	with func(b *bench, use func(*server) error) error
}

func kurirBy(through door, target float64) runner {
	return runner{through.name, target, func(b *bench, use func(*server) error) error { return b.withKurir(through, use) }}
}

func stockJetStream(p peer, target float64) runner {
	p.dial = dialJetStream
	return runner{p.name, target, func(b *bench, use func(*server) error) error {
		_, err := b.withPeer(p, func(s *server) (float64, error) {
			if err := p.createQueue(s); err != nil {
				return 0, err
			}
			return 0, use(s)
		})
		return err
	}}
}

// race compares the first runner with the others. They take turns, since the machine drifts, and each
// is given its median.
func (b *bench) race(work string, measure func(*server) (float64, error), runners ...runner) error {
	rates := make([][]float64, len(runners))
	for range rounds {
		for i, r := range runners {
			if err := r.with(b, func(s *server) error {
				rate, err := measure(s)
				rates[i] = append(rates[i], rate)
				return err
			}); err != nil {
				return fmt.Errorf("%s: %w", work, err)
			}
		}
	}
	medians := make([]yardstick, len(runners))
	for i, r := range runners {
		slices.Sort(rates[i])
		medians[i] = yardstick{r.name, rates[i][rounds/2], r.target}
	}
	printRate(work, runners[0].name, medians[0].value, medians[1:]...)
	return nil
}

func (b *bench) cycleRace(work string, l load, runners ...runner) error {
	return b.race(work, func(s *server) (float64, error) { return s.cycleAndCheck(l, b.duration, &ledger{}) }, runners...)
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
