package push_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

func maxRate(rate int) edit { return func(s *model.SubscriptionSettings) { s.MaxRate = rate } }

// relayStores reports whether the relay stores a message instead of pushing it.
func (w *world) relayStores(body string) bool {
	w.t.Helper()
	stored, failures := w.Pusher.Relay(w.ctx, w.stream(text(body)))
	require.NoError(w.t, failures[0])
	return stored > 0
}

func TestRelayPushesATrickleWithinItsRate(t *testing.T) {
	for _, rate := range []int{1, 100} {
		simulateRelay(t, func(t *testing.T, w *world) {
			receiver := w.receiver("hook", status(200), maxRate(rate))
			require.True(t, w.relayStores("first"))
			for range 100 {
				pass(3 * time.Second)
				require.False(t, w.relayStores("later"), "rechecks leave the rate with the relay")
			}

			receiver.answers(status(500))
			pass(3 * time.Second)
			require.True(t, w.relayStores("refused"))
			receiver.answers(status(200))
			for range 10 {
				pass(3 * time.Second)
				w.relayStores("recovering")
			}
			pass(3 * time.Second)
			assert.False(t, w.relayStores("last"))
			assert.Len(t, receiver.bodies(), 114)
		})
	}
}

func TestRateHoldsWhileRelaysAndTheBacklogTakeTurns(t *testing.T) {
	for _, rate := range []int{1, 4, 50} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			simulateRelay(t, func(t *testing.T, w *world) {
				receiver := w.receiver("hook", status(200), maxRate(rate))
				relays := []*broker.Broker{broker.New(w.config), broker.New(w.config)}
				random, burst := rand.New(rand.NewPCG(1, uint64(rate))), max(rate/5, 1)
				var sent int
				var direct [2]int
				for range 150 {
					var relaying sync.WaitGroup
					for i, relay := range relays[:1+random.IntN(2)] {
						records := w.stream(numbered(sent, 1+random.IntN(burst))...)
						sent += len(records)
						relaying.Go(func() {
							if stored, _ := relay.Pusher.Relay(w.ctx, records); stored == 0 {
								direct[i]++
							}
						})
					}
					relaying.Wait()
					if random.IntN(8) == 0 {
						w.publish(model.Content{Body: []byte("ordered"), OrderKey: "key"})
						sent++
					}
					pass(time.Duration([]int{10, 100, 300, 1200, 20_000}[random.IntN(5)]) * time.Millisecond)
				}
				pass(5 * time.Minute)
				for _, relay := range relays {
					relay.Pusher.Close()
				}

				seen := receiver.seen()
				require.Len(t, seen, sent)
				assert.Greater(t, direct[0]+direct[1], 10)
				for first := range seen {
					for last := first + burst; last < min(len(seen), first+10*burst); last++ {
						allowed := float64(burst) + seen[last].at.Sub(seen[first].at).Seconds()*float64(rate)
						require.LessOrEqual(t, float64(last-first+1), allowed+0.1, "pushes %d to %d", first, last)
					}
				}
			})
		})
	}
}
