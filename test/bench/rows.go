package main

import (
	"errors"
	"fmt"
	"slices"
)

var (
	usualRows = []string{"single", "batch", "consumer", "lone", "lean", "cpu", "endpoints", "webhook", "rsa", "fanout", "lite", "latency", "grpc", "keys"}
	allRows   = slices.Concat(usualRows, []string{"wide", "backlog", "steady", "hanging", "crowd", "envelopes"})
)

// rows holds the work, the peers and the targets.
var rows = map[string]func(*bench) error{
	"single": func(b *bench) error {
		return b.cycleRace("send + receive + ack, singly, stock clients", b.usual(1),
			kurirBy(goClient, 0), stockJetStream(jetStream, 1), stockJetStream(jetStreamSync, 8), kurirBy(unsharedClient, 0))
	},
	"batch": func(b *bench) error {
		return b.cycleRace("the same in tens, stock clients", b.usual(10),
			kurirBy(goClient, 0), stockJetStream(jetStream, 0), stockJetStream(jetStreamSync, 0))
	},
	"consumer": func(b *bench) error {
		return b.race("single sends and a consumer, stock clients", b.consumerRate,
			kurirBy(goClient, 0), stockJetStream(jetStream, 0), stockJetStream(jetStreamSync, 0))
	},
	"lone": func(b *bench) error {
		return b.cycleRace("one caller, singly, stock clients", load{clients: 1, size: usualSize, batch: 1},
			kurirBy(goClient, 0), b.earlierBy(unsharedClient, 1), stockJetStream(jetStreamSync, 0))
	},
	// The lean drivers cost little CPU and share no request, so this row shows the server's own limit.
	"lean": func(b *bench) error {
		one, ten := b.usual(1), b.usual(10)
		return errors.Join(
			b.cycleRow("send + receive + delete, singly, lean", one, b.andElasticMQ(one,
				cycling(jetStreamSync, one, 0), cycling(jetStream, one, 0), cycling(goaws, one, 0), cycling(emptyHandler, one, 0))...),
			b.cycleRow("send + receive + delete, in tens, lean", ten, b.andElasticMQ(ten,
				cycling(jetStreamSync, ten, 0), cycling(jetStream, ten, 0), cycling(goaws, ten, 0))...),
		)
	},
	"cpu": func(b *bench) error {
		return b.race("in tens, for each second of the server's CPU", func(s *server) (float64, error) { return b.cycleThrift(s, b.usual(10)) },
			kurirBy(doors["mns"], 0), b.earlierBy(doors["mns"], 1.4))
	},
	"endpoints": func(b *bench) error {
		direct := runner{"the same client with no kurir", 0.55, func(b *bench, _ measure) (float64, error) { return b.directPushRate() }}
		return b.race("pushes to 100 endpoints, Standard Webhooks", func(s *server) (float64, error) {
			return b.signedPushRate(s, "standard-webhooks", 100)
		}, kurirBy(doors["json"], 0), direct, b.earlierBy(doors["json"], 0))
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
			b.cycleRace("send + receive + ack, singly", b.usual(1), kurirBy(doors["rocketmq"], 0), kurirBy(queue, 1), kurirBy(mnsTopic, 1)),
			b.cycleRace("send + receive + ack, in tens", b.usual(10), kurirBy(doors["rocketmq"], 0), kurirBy(queue, 1)),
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

func (b *bench) rateRow(work string, take measure, comparisons ...comparison) error {
	against, err := b.measure(comparisons...)
	if err == nil {
		err = b.eachDoor(func(s *server) error {
			rate, err := take(s)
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
	return b.rateRow(work, func(s *server) (float64, error) { return b.signedPushRate(s, signing, fanOut) }, comparisons...)
}
