package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

// BenchmarkLateness measures how long after its time a held message or a tick can be received.
// A round lasts until the second tick, so that the worker has been idle before some of them.
func BenchmarkLateness(b *testing.B) {
	targets := []*target.Target{target.Start(b), target.StartOnDynamoDB(b), target.StartOnLambda(b)}
	for b.Loop() {
		type result struct {
			kind  string
			worst map[string]time.Duration
			err   error
		}
		results := make(chan result)
		for _, tg := range targets {
			go func() {
				worst, err := worstLateness(b, tg)
				results <- result{tg.Kind, worst, err}
			}()
		}
		for range targets {
			r := <-results
			require.NoError(b, r.err)
			for what, late := range r.worst {
				b.ReportMetric(float64(late.Milliseconds()), "worst-ms/"+r.kind+"-"+what)
			}
		}
	}
}

func worstLateness(b *testing.B, tg *target.Target) (map[string]time.Duration, error) {
	ctx, queue := b.Context(), tg.Client().Queue("q")
	if _, _, err := queue.Put(ctx, wire.QueueSettings{VisibilitySeconds: new(int64(3600))}); err != nil {
		return nil, err
	}
	if _, _, err := queue.Schedule("s").Put(ctx, wire.ScheduleSettings{Cron: new("* * * * *"), Message: &wire.Draft{Body: "tick"}}); err != nil {
		return nil, err
	}
	left := map[string]int{"tick": 2}
	for _, seconds := range []int64{1, 2, 5, 12, 27, 50, 85} {
		if _, err := queue.Send(ctx, wire.Draft{Body: "held", DeliverAt: time.Now().Add(time.Duration(seconds) * time.Second)}); err != nil {
			return nil, err
		}
		left["held"]++
	}
	worst := map[string]time.Duration{}
	for left["tick"] > 0 || left["held"] > 0 {
		// Polling keeps the slower pace of an idle long poll on DynamoDB out of the figure.
		got, err := queue.Receive(ctx, wire.Receive{Max: 10})
		if err != nil {
			return nil, err
		}
		for _, m := range got.Messages {
			worst[m.Text()] = max(worst[m.Text()], time.Since(m.SentAt))
			left[m.Text()]--
		}
		time.Sleep(50 * time.Millisecond)
	}
	return worst, nil
}
