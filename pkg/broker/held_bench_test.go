package broker_test

import (
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

var smallMessage = text(strings.Repeat("x", 256))

func onDisk(b *testing.B) store.Store {
	s, err := embedded.Open(b.TempDir(), embedded.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	return s
}

// benchBroker has the queue jobs, and a clock that is ahead by skipped.
func benchBroker(b *testing.B, s store.Store, skipped *atomic.Int64) *broker.Broker {
	k := brokertest.New(b, func(c *broker.Config) {
		c.Store, c.Now = s, func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	})
	_, _, err := k.PutQueue(b.Context(), root, "jobs", broker.Create, nil)
	require.NoError(b, err)
	return k
}

// holdMany holds messages until the times that at gives their batches, and makes schedules that tick once in four years.
func holdMany(b *testing.B, k *broker.Broker, messages, schedules int, at func(batch int) time.Time) {
	require.NoError(b, parallel.Each(messages/model.MaxBatch, func(i int) error {
		for {
			_, err := k.Send(b.Context(), root, "jobs", slices.Repeat([]model.Draft{heldUntil(smallMessage, at(i))}, model.MaxBatch), broker.AllOrNone)
			if model.CodeOf(err) != model.Busy {
				return err
			}
			time.Sleep(100 * time.Millisecond)
		}
	}))
	require.NoError(b, parallel.Each(schedules, func(i int) error {
		_, _, err := k.Scheduler.Put(b.Context(), root, jobs, strconv.Itoa(i), broker.Create, ticking("0 0 29 2 *"))
		return err
	}))
}

func laterThisYear(batch int) time.Time {
	return time.Now().Add(30*model.Day + time.Duration(batch)*time.Minute)
}

// consume receives and acknowledges up to n messages, and returns how many.
func consume(b *testing.B, k *broker.Broker, n int) (int, error) {
	got, err := k.Receive(b.Context(), root, jobs, broker.ReceiveOptions{Max: n, Wait: time.Second})
	if len(got) == 0 {
		return 0, err
	}
	receipts := make([]string, len(got))
	for i := range got {
		receipts[i] = got[i].Receipt
	}
	_, err = k.Ack(b.Context(), root, jobs, receipts)
	return len(got), err
}

// BenchmarkRateBesideHeld compares a queue with a million held messages and 10,000 schedules to one
// without, in alternating rounds of send, receive and acknowledge.
func BenchmarkRateBesideHeld(b *testing.B) {
	brokers := []*broker.Broker{benchBroker(b, onDisk(b), new(atomic.Int64)), benchBroker(b, onDisk(b), new(atomic.Int64))}
	holdMany(b, brokers[1], 1_000_000, 10_000, laterThisYear)
	const round = 2 * time.Second
	var cycled [2]atomic.Int64
	for b.Loop() {
		for i, k := range brokers {
			end := time.Now().Add(round)
			require.NoError(b, parallel.Each(parallel.Limit, func(int) (err error) {
				for n := 0; err == nil && time.Now().Before(end); cycled[i].Add(int64(n)) {
					if _, err = k.Send(b.Context(), root, "jobs", []model.Draft{smallMessage}, broker.AllOrNone); err == nil {
						n, err = consume(b, k, 1)
					}
				}
				return err
			}))
		}
	}
	b.ReportMetric(float64(cycled[0].Load())/float64(b.N)/round.Seconds(), "plain-msgs/s")
	b.ReportMetric(float64(cycled[1].Load())/float64(cycled[0].Load()), "held/plain")
}

// BenchmarkHeldDueAtOnce has many messages come due in the same millisecond, and receives them all.
func BenchmarkHeldDueAtOnce(b *testing.B) {
	for _, messages := range []int{100_000, 400_000} {
		b.Run(strconv.Itoa(messages), func(b *testing.B) {
			for b.Loop() {
				var skipped atomic.Int64
				k, due := benchBroker(b, onDisk(b), &skipped), time.Now().Add(time.Hour)
				holdMany(b, k, messages, 0, func(int) time.Time { return due })
				skipped.Store(int64(time.Until(due)))
				// The worker sleeps by the real clock, so it is given a task to wake it.
				_, _, err := k.Scheduler.Put(b.Context(), root, jobs, "wake", broker.Create, ticking("0 0 29 2 *"))
				require.NoError(b, err)
				require.NoError(b, k.Scheduler.Delete(b.Context(), root, jobs, "wake"))
				heap, peak, began := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0), time.Now()
				for left := messages; left > 0; {
					n, err := consume(b, k, model.MaxBatch)
					require.NoError(b, err)
					metrics.Read(heap)
					left, peak = left-n, max(peak, heap[0].Value.Uint64())
				}
				b.ReportMetric(time.Since(began).Seconds(), "s-to-last")
				b.ReportMetric(float64(peak)/(1<<20), "peak-live-MiB")
			}
		})
	}
}
