package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// peer is another server. Its id is what ./peer calls it.
type peer struct {
	door
	id          string
	createQueue func(*server) error
}

var (
	jetStreamSync = peer{door{name: "JetStream sync-always", dial: dialNATS}, "jetstream-sync", createStream}
	jetStream     = peer{door{name: "JetStream without fsync", dial: dialNATS}, "jetstream", createStream}
	goaws         = peer{door{name: "goaws", dial: dialGoaws}, "goaws", createGoawsQueue}
	emptyHandler  = peer{door{name: "empty net/http handler", dial: dialEmpty}, "empty", func(*server) error { return nil }}
)

// comparison measures a yardstick.
type comparison func(*bench) (yardstick, error)

// once makes a comparison whose figure is measured once in a run, under its key.
func once(key, name string, target float64, measure func(*bench) (float64, error)) comparison {
	return func(b *bench) (_ yardstick, err error) {
		value, known := b.figures[key]
		if !known {
			if value, err = measure(b); err != nil {
				return yardstick{}, err
			}
			b.figures[key] = value
		}
		return yardstick{name, value, target}, nil
	}
}

func (b *bench) measure(comparisons ...comparison) (against []yardstick, err error) {
	for _, compare := range comparisons {
		y, err := compare(b)
		if err != nil {
			return nil, err
		}
		against = append(against, y)
	}
	return against, nil
}

func (b *bench) withPeer(p peer, use func(*server) (float64, error)) (rate float64, err error) {
	err = b.serve(p.door, func(data string) *exec.Cmd { return exec.Command(b.peer, p.id, data) }, func(s *server) error {
		rate, err = use(s)
		return err
	})
	return rate, err
}

// cycling compares with a peer's rate of sending, receiving and deleting.
func cycling(p peer, l load, target float64) comparison {
	name := p.name
	if l.batch > 1 {
		name += ", batched"
	}
	return once(p.id+l.String(), name, target, func(b *bench) (float64, error) {
		return b.withPeer(p, func(s *server) (float64, error) {
			if err := p.createQueue(s); err != nil {
				return 0, err
			}
			return s.cycleAndCheck(l, b.duration, &ledger{})
		})
	})
}

// andElasticMQ adds that peer, if it was installed. Its first two runs only let the JVM compile.
func (b *bench) andElasticMQ(l load, others ...comparison) []comparison {
	if b.elasticMQ == "" {
		return others
	}
	const name = "ElasticMQ"
	return append(others, once(name+l.String(), name, 0, func(b *bench) (rate float64, err error) {
		classes := filepath.Join(b.elasticMQ, "*") + string(filepath.ListSeparator) + b.elasticMQ
		java := func(string) *exec.Cmd {
			return exec.Command("java", "-Dslf4j.internal.verbosity=ERROR", "-cp", classes, "Peer")
		}
		err = b.serve(door{name: name, dial: dialGoaws}, java, func(s *server) error {
			err := createGoawsQueue(s)
			for run := 0; run < 3 && err == nil; run++ {
				rate, err = s.cycleAndCheck(l, b.duration, &ledger{})
			}
			return err
		})
		return rate, err
	}))
}

// goawsPushing compares with goaws's deliveries, each of which it signs with RSA.
func goawsPushing(target float64) comparison {
	return once("goaws push", goaws.name, target, func(b *bench) (float64, error) {
		return b.withPeer(goaws, func(s *server) (float64, error) {
			return b.pushRate(s, "", fanOut, func(endpoints []string) error { return createGoawsTopic(s, endpoints) })
		})
	})
}

// raw compares with a rate that ./peer measures by itself.
func raw(id, name string, target float64) comparison {
	return once(id, name, target, func(b *bench) (float64, error) { return b.rawRate(id, b.dir) })
}

func (b *bench) rawRate(id, subject string) (float64, error) {
	cmd := exec.Command(b.peer, id, subject, b.duration.String())
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("peer %s: %w", id, err)
	}
	return strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
}
