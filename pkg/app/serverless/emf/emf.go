// Package emf prints kurir's measurements in CloudWatch's embedded metric format.
package emf

import (
	"encoding/json"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/metric"
)

// The namespace of every series, and its only dimension. CloudWatch bills by the series, so
// accounts are not told apart.
const (
	Namespace = "kurir"
	Dimension = "Stack"
)

// maxSamples is the most values that the format takes for a metric.
const maxSamples = 100

// Recorder is a metric.Recorder that holds its measurements until Flush.
type Recorder struct {
	out   io.Writer
	stack string

	mu       sync.Mutex
	counters map[metric.Counter]int
	timers   map[metric.Timer]*sample
}

// sample is a uniform sample of durations.
type sample struct {
	seen         int
	milliseconds []float64
}

// New returns a Recorder that prints to out, with stack as the value of Dimension.
func New(out io.Writer, stack string) *Recorder {
	return &Recorder{out: out, stack: stack, counters: map[metric.Counter]int{}, timers: map[metric.Timer]*sample{}}
}

// Add implements metric.Recorder.
func (r *Recorder) Add(_ string, counter metric.Counter, n int) {
	if n == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counters[counter] += n
}

// Observe implements metric.Recorder.
func (r *Recorder) Observe(_ string, timer metric.Timer, d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.timers[timer]
	if s == nil {
		s = &sample{}
		r.timers[timer] = s
	}
	value := float64(d.Microseconds()) / 1000
	s.seen++
	if s.seen <= maxSamples {
		s.milliseconds = append(s.milliseconds, value)
	} else if i := rand.IntN(s.seen); i < maxSamples { //nolint:gosec // picks a sample
		s.milliseconds[i] = value
	}
}

// Flush prints what has been measured since the last Flush as one line, or nothing if nothing was.
func (r *Recorder) Flush() error {
	type (
		object     = map[string]any
		definition struct{ Name, Unit string }
	)
	r.mu.Lock()
	defer r.mu.Unlock()
	line := object{Dimension: r.stack}
	var definitions []definition
	for _, counter := range slices.Sorted(maps.Keys(r.counters)) {
		line[string(counter)] = r.counters[counter]
		definitions = append(definitions, definition{string(counter), "Count"})
	}
	for _, timer := range slices.Sorted(maps.Keys(r.timers)) {
		line[string(timer)] = r.timers[timer].milliseconds
		definitions = append(definitions, definition{string(timer), "Milliseconds"})
	}
	if len(definitions) == 0 {
		return nil
	}
	clear(r.counters)
	clear(r.timers)
	line["_aws"] = object{
		"Timestamp":         time.Now().UnixMilli(),
		"CloudWatchMetrics": []object{{"Namespace": Namespace, "Dimensions": [][]string{{Dimension}}, "Metrics": definitions}},
	}
	return json.NewEncoder(r.out).Encode(line)
}
