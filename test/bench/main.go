// Command bench measures the real kurir binary beside its peers, each in a process of its own on
// loopback, and prints a table of ratios and targets. `make bench` builds and runs it.
//
// Every measurement starts a new server on an empty folder, and fails unless exactly the messages that
// were sent come out again.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// bench is one run: its choices, and the peers' figures, which rows share.
type bench struct {
	kurir, peer, dir, profiles string
	before, elasticMQ          string
	doors                      []door
	duration, steady           time.Duration
	clients, backlog, topics   int
	rounds                     int

	figures map[string]float64
}

func main() {
	log.SetFlags(0)
	// The generator shares its cores with the server, and has memory to spare.
	debug.SetGCPercent(1600)
	if err := run(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run() (err error) {
	b := &bench{figures: map[string]float64{}}
	flag.StringVar(&b.kurir, "kurir", "bin/kurir", "the kurir binary")
	flag.StringVar(&b.before, "before", "", "an earlier kurir binary, for the rows lone, cpu and endpoints to compare with")
	flag.StringVar(&b.peer, "peer", "bin/peer", "the binary built from ./peer")
	flag.StringVar(&b.elasticMQ, "elasticmq", "", "a folder with ElasticMQ and ./elasticmq compiled, to make it a peer too")
	flag.StringVar(&b.dir, "dir", "bin", "where the servers keep data; on a RAM disk, fsync would be free")
	flag.StringVar(&b.profiles, "profile", "", "save a CPU profile of kurir for each timed load in this folder")
	flag.DurationVar(&b.duration, "duration", 10*time.Second, "the length of each measurement")
	flag.DurationVar(&b.steady, "steady", 10*time.Minute, "the length of the row steady")
	flag.IntVar(&b.clients, "clients", 32, "concurrent clients")
	flag.IntVar(&b.rounds, "rounds", 3, "the runs of each side that a median is taken from")
	flag.IntVar(&b.backlog, "backlog", 2_000_000, "messages in the row backlog")
	flag.IntVar(&b.topics, "topics", 10_000, "topics in the row crowd, with ten subscriptions each")
	doorNames := flag.String("doors", "mns,json,rocketmq", "kurir's doors")
	names := flag.String("rows", strings.Join(usualRows, ","), "all, or any of "+strings.Join(allRows, ","))
	flag.Parse()

	chosen, err := choose("row", strings.ReplaceAll(*names, "all", strings.Join(allRows, ",")), rows)
	if err != nil {
		return err
	}
	if b.doors, err = choose("door", *doorNames, doors); err != nil {
		return err
	}
	if min(b.clients, b.rounds, b.backlog, b.topics) < 1 || min(b.duration, b.steady) <= 0 {
		return errors.New("counts and durations must be above zero")
	}
	if b.dir, err = os.MkdirTemp(b.dir, "bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)

	fmt.Printf("%s/%s, %d cores, %s; %d clients and %d B bodies unless stated; %v a measurement; rates are per second.\n\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), b.clients, usualSize, b.duration)
	printHeading()
	for _, row := range chosen {
		err = errors.Join(err, row(b))
	}
	return err
}

func choose[T any](kind, list string, from map[string]T) (chosen []T, err error) {
	for name := range strings.SplitSeq(list, ",") {
		found, known := from[strings.TrimSpace(name)]
		if !known {
			return nil, fmt.Errorf("there is no %s %q: choose from %v", kind, name, slices.Sorted(maps.Keys(from)))
		}
		chosen = append(chosen, found)
	}
	return chosen, nil
}
