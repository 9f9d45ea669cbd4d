package serverless_test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

var (
	pricedWork = flag.String("rows", "", "the rows of BenchmarkPrice to measure, as a regular expression")
	memories   = flag.String("memory", "", "sizes in MB to try in place of the template's, such as relay=256,push=512")
)

// Dollars for a million of each, in us-east-1 and on arm64.
const (
	invocationPrice = 0.20
	gbSecondPrice   = 13.3334
	logBytePrice    = 0.50 * 1e6 / (1 << 30)
)

// dynamoLatency is added to each request, since the stand-in is nearer than DynamoDB.
const dynamoLatency = 4 * time.Millisecond

// workload is a row of docs/cost.md: messages of 256 bytes, each published by a call of its own.
type workload struct {
	name      string
	endpoints int
	settings  object
	// An endpoint answers after latency, and up to jitter more.
	latency, jitter time.Duration
	paused          bool
	// gap is the time between two messages. A burst has none, and is published at burstRate.
	gap      time.Duration
	messages int
}

const (
	burstRate = 200
	// firstRecheck is a time after a push at which no task is held.
	firstRecheck = 7 * time.Second
)

var workloads = []workload{
	{name: "trickle, 1 slow", endpoints: 1, latency: 2 * time.Second, gap: 2600 * time.Millisecond, messages: 20},
	{name: "trickle, 1 prompt", endpoints: 1, gap: 2600 * time.Millisecond, messages: 20},
	{name: "trickle, 10 prompt", endpoints: 10, gap: 2600 * time.Millisecond, messages: 20},
	{name: "trickle, 10 capped", endpoints: 10, settings: object{"maxRate": 100}, gap: 2600 * time.Millisecond, messages: 20},
	{name: "trickle, 1 capped", endpoints: 1, settings: object{"maxRate": 5}, gap: 2600 * time.Millisecond, messages: 20},
	{name: "trickle, 10 slow", endpoints: 10, latency: 2 * time.Second, gap: 2600 * time.Millisecond, messages: 20},
	{name: "burst, 10 slow", endpoints: 10, latency: 2 * time.Second, messages: 1000},
	{name: "burst, 10 uneven", endpoints: 10, latency: time.Second, jitter: 2 * time.Second, messages: 1000},
	{name: "burst, 10 capped", endpoints: 10, settings: object{"maxRate": 100}, messages: 1000},
	{name: "burst, 10 paused", endpoints: 10, paused: true, messages: 1000},
	{name: "burst, 10 signed", endpoints: 10, settings: object{"signing": "mns"}, messages: 1000},
	{name: "burst, 10 prompt", endpoints: 10, messages: 1000},
	{name: "burst, 1 prompt", endpoints: 1, messages: 1000},
	{name: "burst, 1 slow", endpoints: 1, latency: 2 * time.Second, messages: 1000},
	{name: "steady, 10 capped", endpoints: 10, settings: object{"maxRate": 100}, gap: 50 * time.Millisecond, messages: 400},
	{name: "burst, 10 tight", endpoints: 10, settings: object{"maxRate": 10}, messages: 500},
}

// BenchmarkPrice meters each workload at the functions' real share of a CPU, until they have all
// stopped. The workloads wait side by side, but only one at a time keeps the machine busy.
func BenchmarkPrice(b *testing.B) {
	sizes := map[string]int{}
	for pair := range strings.FieldsFuncSeq(*memories, func(c rune) bool { return c == ',' }) {
		name, size, _ := strings.Cut(pair, "=")
		mb, err := strconv.Atoi(size)
		require.NoError(b, err, "-memory")
		sizes[name] = mb
	}
	var machine sync.Mutex
	var running errgroup.Group
	for _, w := range workloads {
		if !regexp.MustCompile(*pricedWork).MatchString(w.name) {
			continue
		}
		machine.Lock()
		stack := lambdatest.New(b, lambdatest.Options{Minute: -1, RealCPU: true, MemorySizes: sizes})
		running.Go(func() error { return w.run(b, stack, sync.OnceFunc(machine.Unlock)) })
	}
	require.NoError(b, running.Wait())
}

func (w *workload) run(b *testing.B, stack *lambdatest.Stack, leaveMachine func()) error {
	defer leaveMachine()
	var arrived atomic.Int64
	e := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(w.latency + rand.N(w.jitter+1))
		arrived.Add(1)
	}))
	defer e.Close()
	c, settings := client{b, stack.URL, stack.AccessKeyID, stack.AccessKeySecret}, object{"endpoint": e.URL}
	maps.Copy(settings, w.settings)
	c.topic()
	c.subscribeMany(w.endpoints, settings)
	toAll := func(action string) error {
		return parallel.Each(w.endpoints, func(i int) error {
			return c.try(b.Context(), http.MethodPost, fmt.Sprint("/topics/t/subscriptions/s", i, "/", action), nil, nil)
		})
	}
	if w.paused {
		if err := toAll("pause"); err != nil {
			return err
		}
	}
	stack.DB.SetHook(func(dynamotest.Call) dynamotest.Fate {
		time.Sleep(dynamoLatency)
		return dynamotest.Serve
	})
	// A trickle goes on all month, so neither its first message nor the rechecks after its last are priced.
	trickle := w.gap > time.Second
	if trickle {
		leaveMachine()
		if err := c.trySend("/topics/t", object{"body": "first"}); err != nil {
			return err
		}
		await(func() bool { return arrived.Load() >= int64(w.endpoints) })
		time.Sleep(firstRecheck)
		stack.Push.Kill()
		await(stack.Idle)
		arrived.Store(0)
	}
	stack.ResetUsage()
	logged, began := len(stack.Logs()), time.Now()
	if err := w.publish(c); err != nil {
		return err
	}
	published := time.Since(began)
	await(func() bool { return !stack.Streaming() })
	if w.paused {
		if err := toAll("resume"); err != nil {
			return err
		}
	}
	if w.latency > 0 || w.settings["maxRate"] == 10 {
		leaveMachine()
	}
	await(func() bool { return arrived.Load() >= int64(w.messages*w.endpoints) })
	delivered, active := time.Since(began), stack.DB.Usage()
	leaveMachine()
	if trickle {
		time.Sleep(w.gap / 2)
		stack.Push.Kill()
	}
	await(stack.Idle)
	fmt.Printf("%s: %d published in %.1f s, %d pushes in %.1f s with %.2f writes and %.2f reads each, at rest after %.0f s\n%s",
		w.name, w.messages, published.Seconds(), arrived.Load(), delivered.Seconds(),
		active.WriteUnits/float64(w.messages), active.ReadUnits/float64(w.messages), time.Since(began).Seconds(),
		bill(stack, len(stack.Logs())-logged, float64(w.messages)))
	return nil
}

func (w *workload) publish(c client) error {
	var publishing errgroup.Group
	publishing.SetLimit(12)
	ticks := time.Tick(cmp.Or(w.gap, time.Second/burstRate))
	for i := range w.messages {
		<-ticks
		publishing.Go(func() error { return c.trySend("/topics/t", object{"body": fmt.Sprintf("%0256d", i)}) })
	}
	return publishing.Wait()
}

func await(condition func() bool) {
	for !condition() {
		time.Sleep(50 * time.Millisecond)
	}
}

// bill words what each of n messages has used, and the dollars for a million.
func bill(stack *lambdatest.Stack, logBytes int, n float64) string {
	var text strings.Builder
	var lambda float64
	for _, f := range []*lambdatest.Function{stack.API, stack.Relay, stack.Push} {
		u := f.Usage()
		dollars := (float64(u.Invocations)*invocationPrice + u.GBSeconds*gbSecondPrice) / n
		lambda += dollars
		fmt.Fprintf(&text, "  %-5s $%.2f: %.3f calls, %.1f ms, %.2f ms of CPU, %d MB, %d failures\n",
			f.Name, dollars, float64(u.Invocations)/n, u.Duration.Seconds()*1000/n, u.CPU.Seconds()*1000/n, u.PeakMB, u.Failures)
	}
	u := stack.DB.Usage()
	tables, logs := u.Units()*dynamotest.WritePrice/n, float64(logBytes)*logBytePrice/n
	fmt.Fprintf(&text, "  %.2f units (%.2f writes, %.2f reads): DynamoDB $%.2f, Lambda $%.2f, logs $%.2f, in all $%.2f a million\n",
		u.Units()/n, u.WriteUnits/n, u.ReadUnits/n, tables, lambda, logs, tables+lambda+logs)
	return text.String()
}
