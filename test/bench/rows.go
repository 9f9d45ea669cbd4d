package main

import (
	"errors"
	"fmt"
	"slices"
)

var (
	usualRows = []string{"single", "batch", "webhook", "rsa", "fanout", "lite", "latency", "grpc", "keys"}
	allRows   = slices.Concat(usualRows, []string{"wide", "backlog", "steady", "hanging", "crowd", "envelopes"})
)

// rows holds the work, the peers and the targets.
var rows = map[string]func(*bench) error{
	"single": func(b *bench) error {
		l := b.usual(1)
		return b.cycleRow("send + receive + delete, singly", l,
			b.andElasticMQ(l, cycling(jetStreamSync, l, 3), cycling(goaws, l, 1), cycling(emptyHandler, l, 0))...)
	},
	"batch": func(b *bench) error {
		l := b.usual(10)
		return b.cycleRow("send + receive + delete, in tens", l,
			b.andElasticMQ(l, cycling(goaws, l, 2), cycling(jetStreamSync, l, 0), cycling(jetStream, l, 0))...)
	},
	"webhook": func(b *bench) error {
		return b.pushRow("pushes to 10 endpoints, Standard Webhooks", "standard-webhooks", goawsPushing(6))
	},
	"rsa": func(b *bench) error {
		return b.pushRow("pushes to 10 endpoints, MNS RSA signature", "mns", raw("rsa", "raw RSA-2048 signing", 0.75), goawsPushing(0))
	},
	"fanout": func(b *bench) error {
		return b.rateRow("pushes to 10 queues", b.fanOutRate, cycling(goaws, b.usual(10), 2))
	},
	"lite": func(b *bench) error {
		only := *b
		only.doors = []door{doors["json"]} // MNS has no Lite topics
		return only.rateRow("one Lite topic, received and acked singly", b.liteRate, raw("fsync", "raw fsync", 0.25))
	},
	"latency": func(b *bench) error {
		return errors.Join(b.eachDoor(b.pushLatency), b.eachDoor(b.receiveLatency))
	},
	"grpc": func(b *bench) error {
		queue := doors["mns"]
		queue.name = "MNS queue"
		return errors.Join(
			b.doorRace("send + receive + ack, singly", b.usual(1), doors["rocketmq"], queue, mnsTopic),
			b.doorRace("send + receive + ack, in tens", b.usual(10), doors["rocketmq"], queue),
		)
	},
	"keys": func(b *bench) error {
		return errors.Join(b.withKurir(doors["json"], b.liteSet), b.withKurir(doors["json"], b.blockedKey))
	},
	"wide": func(b *bench) (err error) {
		for _, size := range []int{1, 4 << 10, 64 << 10} {
			for _, clients := range []int{1, 256} {
				l := load{clients: clients, size: size, batch: 1}
				work := fmt.Sprintf("singly, %d B, clients: %d", size, clients)
				err = errors.Join(err, b.cycleRow(work, l, cycling(jetStreamSync, l, 0), cycling(goaws, l, 0)))
			}
		}
		return err
	},
	"backlog": func(b *bench) (err error) {
		for _, state := range []string{active, delayed, inFlight} {
			err = errors.Join(err, b.withKurir(b.doors[0], func(s *server) error { return b.deepBacklog(s, state) }))
		}
		return err
	},
	"hanging": func(b *bench) error { return b.withKurir(doors["json"], b.besideHanging) },
	"crowd":   func(b *bench) error { return b.withKurir(doors["json"], b.inACrowd) },
	"envelopes": func(b *bench) error {
		return errors.Join(
			b.withKurir(doors["json"], func(s *server) error { return largeFanOut(s, "queue", 64<<10, 100) }),
			b.withKurir(doors["json"], func(s *server) error { return largeFanOut(s, "http", 3<<20, 2) }),
		)
	},
	"steady": func(b *bench) error { return b.withKurir(b.doors[0], b.steadyLoad) },
}

func (b *bench) usual(batch int) load { return load{clients: b.clients, size: usualSize, batch: batch} }

func (b *bench) rateRow(work string, measure func(*server) (float64, error), comparisons ...comparison) error {
	against, err := b.measure(comparisons...)
	if err == nil {
		err = b.eachDoor(func(s *server) error {
			rate, err := measure(s)
			if err == nil {
				printRate(work, s.name, rate, against...)
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	return nil
}

func (b *bench) cycleRow(work string, l load, comparisons ...comparison) error {
	return b.rateRow(work, func(s *server) (float64, error) { return s.cycleAndCheck(l, b.duration, &ledger{}) }, comparisons...)
}

func (b *bench) pushRow(work, signing string, comparisons ...comparison) error {
	return b.rateRow(work, func(s *server) (float64, error) {
		return b.pushRate(s, "push-"+signing, func(endpoints []string) error {
			return s.createTopic(endpoints, fmt.Sprintf(`"signing":%q,`, signing))
		})
	}, comparisons...)
}

// doorRace compares the first door with the others. They differ by less than the machine drifts, so
// they take turns, and each is given its median.
func (b *bench) doorRace(work string, l load, rivals ...door) error {
	const rounds = 3
	rates := make([][]float64, len(rivals))
	for range rounds {
		for i, rival := range rivals {
			if err := b.withKurir(rival, func(s *server) error {
				rate, err := s.cycleAndCheck(l, b.duration, &ledger{})
				rates[i] = append(rates[i], rate)
				return err
			}); err != nil {
				return err
			}
		}
	}
	medians := make([]yardstick, len(rivals))
	for i, rival := range rivals {
		slices.Sort(rates[i])
		medians[i] = yardstick{rival.name, rates[i][rounds/2], 1}
	}
	printRate(work, rivals[0].name, medians[0].value, medians[1:]...)
	return nil
}
