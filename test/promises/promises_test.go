// Package promises_test puts kurir under load and faults, and has package history judge what the
// clients saw. docs/reliability.md describes it.
package promises_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/test/promises/history"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of each scenario's first history, or 0 for a random one")
	histories = flag.Uint64("histories", 1, "how many histories to make of each scenario")
	rounds    = flag.Int("rounds", 3, "how many faults a history has, where they are quick")
)

// scenarios each start servers and clients, and make things go wrong.
var scenarios = map[string]func(*run){
	"kill": kills, "power": powerCuts, "disk": diskFaults, "clock": clockJumps,
	"dynamodb": dynamoFaults, "lambda": lambdaFaults,
}

func TestPromises(t *testing.T) {
	first := cmp.Or(*firstSeed, 1+rand.Uint64N(1e9))
	// A history mostly waits for leases to lapse, so the scenarios all run at once, whatever -parallel says.
	var running sync.WaitGroup
	for name, scenario := range scenarios {
		running.Go(func() {
			total := map[string]int{}
			for seed := first; seed < first+*histories; seed++ {
				t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) {
					r := newRun(t, seed)
					scenario(r)
					r.finish()
					counts := r.counts()
					for _, needed := range []string{"send ok", "receive ok", "ack ok", "push ok", "purge ok", "filter ok", "retain ok", "story delivered"} {
						assert.Positive(t, counts[needed], needed)
					}
					for what, n := range counts {
						total[what] += n
					}
				})
			}
			if len(total) > 0 {
				t.Logf("%s: %v", name, total)
			}
		})
	}
	running.Wait()
}

// counts returns the faults, and the events by kind and outcome.
func (r *run) counts() map[string]int {
	counts := maps.Clone(r.tally)
	counts["histories"], counts["failed calls"] = 1, int(r.failed.Load())
	for _, e := range r.history().Events {
		if e.Kind != history.Open && e.Kind != history.Remove {
			counts[fmt.Sprint(e.Kind, " ", e.Outcome)]++
		}
	}
	for _, story := range r.history().Stories {
		for _, said := range story.At {
			if story.Final {
				counts["story "+said.State]++
			}
		}
	}
	return counts
}
