package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	raceKeys       = 6
	racePerKey     = 25
	raceVisibility = 2 * time.Second
)

// orderCheck follows what each key's consumers hold and have acknowledged.
type orderCheck struct {
	t  *testing.T
	mu sync.Mutex
	// pending holds, for each key, the numbers that are not acknowledged, in order.
	pending map[string][]string
	// leases holds when the lease of each unacknowledged, received message ends.
	leases map[string]map[string]time.Time
}

func (c *orderCheck) received(deliveries []model.Delivery) {
	runs := map[string][]model.Delivery{}
	for _, delivery := range deliveries {
		runs[delivery.OrderKey] = append(runs[delivery.OrderKey], delivery)
	}
	for key, run := range runs {
		assert.Equal(c.t, c.pending[key][:min(len(run), len(c.pending[key]))], bodies(run), "key %s left out of order", key)
		for body, end := range c.leases[key] {
			assert.False(c.t, end.After(time.Now()), "key %s was handed out while %s was held", key, body)
		}
		for _, delivery := range run {
			c.leases[key][string(delivery.Body)] = delivery.Visible
		}
	}
}

func (c *orderCheck) acknowledged(delivery model.Delivery) {
	key, body := delivery.OrderKey, string(delivery.Body)
	delete(c.leases[key], body)
	for i, pending := range c.pending[key] {
		if pending == body {
			c.pending[key] = append(c.pending[key][:i:i], c.pending[key][i+1:]...)
		}
	}
}

func (c *orderCheck) consume(w *world, ref model.Ref, random *rand.Rand) {
	for {
		deliveries := w.receive(ref, broker.ReceiveOptions{Max: 1 + random.IntN(5), Wait: 30 * time.Second, Visibility: raceVisibility})
		if len(deliveries) == 0 {
			return
		}
		c.mu.Lock()
		c.received(deliveries)
		c.mu.Unlock()
		for _, i := range random.Perm(len(deliveries)) {
			time.Sleep(time.Duration(random.IntN(3)) * raceVisibility / 5)
			// The lock spans each change and its record, so that no receive is judged in between.
			c.mu.Lock()
			switch delivery := deliveries[i]; random.IntN(6) {
			case 0:
			case 1:
				result := w.extend(ref, delivery.Receipt, broker.Extension{Visibility: time.Duration(random.IntN(3)) * time.Second})
				if result.Err == nil {
					c.leases[delivery.OrderKey][string(delivery.Body)] = result.Visible
				}
			default:
				if w.ack(ref, delivery.Receipt) == nil {
					c.acknowledged(delivery)
				}
			}
			c.mu.Unlock()
		}
	}
}

func TestOrderKeysStayInOrderAndNeverStallUnderRaces(t *testing.T) {
	for seed := range uint64(12) {
		ref := []model.Ref{jobs, team}[seed%2]
		t.Run(fmt.Sprint(ref.Kind, " ", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				w.queue("jobs", nil)
				w.topic(nil)
				w.group("team", func(s *model.GroupSettings) { s.MaxAttempts = model.MaxAttemptsLimit })
				produce := map[model.Kind]func(...model.Draft) []broker.Sent{model.QueueKind: w.send, model.GroupKind: w.publish}[ref.Kind]
				check := &orderCheck{t: t, pending: map[string][]string{}, leases: map[string]map[string]time.Time{}}
				for k := range raceKeys {
					key := strconv.Itoa(k)
					check.leases[key] = map[string]time.Time{}
					for n := range racePerKey {
						check.pending[key] = append(check.pending[key], strconv.Itoa(n))
					}
				}
				var clients sync.WaitGroup
				for k := range raceKeys {
					producer, consumer := rand.New(rand.NewPCG(seed, uint64(k))), rand.New(rand.NewPCG(uint64(k), seed))
					clients.Go(func() {
						for n := range racePerKey {
							time.Sleep(time.Duration(producer.IntN(3)) * raceVisibility / 5)
							produce(keyed(strconv.Itoa(n), strconv.Itoa(k)))
						}
					})
					clients.Go(func() { check.consume(w, ref, consumer) })
				}
				clients.Wait()
				for key, pending := range check.pending {
					assert.Empty(t, pending, "key %s stalled", key)
				}
			})
		})
	}
}
