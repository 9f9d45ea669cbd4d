package overload_test

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

var full = flag.Bool("full", false, "run the trials at full size, one after another")

const (
	patience = 2 * time.Minute
	// memoryCap is what docs/limits.md tells operators to allow.
	memoryCap = 2 << 30
)

func sized[T any](small, large T) T {
	if *full {
		return large
	}
	return small
}

// trial is a server with pushes under way, leases to end and a quiet second account, none of which
// any pressure may stop.
type trial struct {
	*target.Target
	t        *testing.T
	api      *client.Client
	pushed   atomic.Int64
	receipts []string
	http     *http.Client
	// endQuiet stops the quiet account, and fails the test unless its every call was served.
	endQuiet func()

	mu       sync.Mutex
	statuses map[int]int
	refusals []time.Duration
}

func newTrial(t *testing.T, flags ...string) *trial {
	if !*full {
		t.Parallel()
	}
	tr := &trial{Target: target.Start(t, target.Flags(flags...)), t: t, statuses: map[int]int{}}
	tr.api = tr.Client()
	tr.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2048, ExpectContinueTimeout: patience}, Timeout: patience}
	t.Cleanup(tr.http.CloseIdleConnections)
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { tr.pushed.Add(1) }))
	t.Cleanup(receiver.Close)

	tr.put("/queues/q", `{"maxBytes":4194304}`)
	tr.put("/queues/calm", `{"visibilitySeconds":3600}`)
	tr.put("/topics/calm", "")
	tr.put("/topics/calm/subscriptions/s", `{"endpoint":"`+receiver.URL+`","maxRate":5}`)
	for range 20 {
		_, err := tr.api.Topic("calm").Send(t.Context(), drafts(model.MaxBatch, "push")...)
		require.NoError(t, err)
	}
	for _, message := range tr.passThrough(10) {
		tr.receipts = append(tr.receipts, message.Receipt)
	}
	require.Len(t, tr.receipts, 10)
	tr.startQuietAccount()
	return tr
}

// startQuietAccount has a second account publish, receive and delete, without retries, until the trial ends.
func (tr *trial) startQuietAccount() {
	ctx := tr.t.Context()
	key, err := tr.api.CreateKey(ctx, wire.KeySettings{Account: new("quiet"), Role: new("admin")})
	require.NoError(tr.t, err)
	quiet, err := client.New(client.Config{Endpoint: tr.URL, KeyID: key.ID, Secret: key.Secret, MaxTries: 1})
	require.NoError(tr.t, err)
	topic := quiet.Topic("t")
	group := topic.Group("g")
	_, err = topic.Create(ctx, wire.TopicSettings{})
	require.NoError(tr.t, err)
	_, err = group.Create(ctx, wire.GroupSettings{})
	require.NoError(tr.t, err)
	cycle := func() error {
		if _, err := topic.Send(ctx, drafts(1, strings.Repeat("q", 60<<10))...); err != nil {
			return err
		}
		got, err := group.Receive(ctx, wire.Receive{Max: model.MaxBatch, WaitSeconds: 30})
		if err != nil || len(got.Messages) != 1 {
			return cmp.Or(err, fmt.Errorf("received %d messages", len(got.Messages)))
		}
		results, err := group.Ack(ctx, got.Messages[0].Receipt)
		if err != nil {
			return err
		}
		return results[0].Err()
	}
	require.NoError(tr.t, cycle())

	var times []time.Duration
	var failure error
	stop := crowd(1, func() bool {
		began := time.Now()
		failure = cmp.Or(failure, cycle())
		times = append(times, time.Since(began).Round(time.Millisecond))
		time.Sleep(50 * time.Millisecond)
		return true
	})
	tr.t.Cleanup(stop)
	tr.endQuiet = func() {
		stop()
		require.NoError(tr.t, failure, "the quiet account is served throughout")
		slices.Sort(times)
		tr.t.Logf("the quiet account passed %d messages, in %v (median) and %v (slowest)", len(times), times[len(times)/2], slices.Max(times))
	}
}

func drafts(n int, body string) []wire.Draft { return slices.Repeat([]wire.Draft{{Body: body}}, n) }

func (tr *trial) put(path, body string) {
	status, answer := tr.Call(http.MethodPut, "/v1"+path, body)
	require.Less(tr.t, status, http.StatusMultipleChoices, answer)
}

// passThrough sends and receives, and returns nothing if the server is busy.
func (tr *trial) passThrough(n int) []wire.Message {
	queue := tr.api.Queue("calm")
	_, err := queue.Send(tr.t.Context(), drafts(n, "calm")...)
	var got wire.Received
	if err == nil {
		got, err = queue.Receive(tr.t.Context(), wire.Receive{Max: n})
	}
	if client.CodeOf(err) != model.Busy {
		require.NoError(tr.t, err)
	}
	return got.Messages
}

func (tr *trial) until(what string, done func() bool) {
	tr.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(tr.t, time.Now().Before(deadline), "%s; answers: %s", what, tr.tally())
	}
}

// requireLife is called while the pressure is on.
func (tr *trial) requireLife() {
	pushed, slowest := tr.pushed.Load(), time.Duration(0)
	for _, receipt := range tr.receipts {
		asked := time.Now()
		results, err := tr.api.Queue("calm").Ack(tr.t.Context(), receipt)
		require.NoError(tr.t, err)
		require.NoError(tr.t, results[0].Err())
		slowest = max(slowest, time.Since(asked))
	}
	tr.until("pushes go on", func() bool { return tr.pushed.Load() >= pushed+3 })
	tr.t.Logf("the slowest delete took %v", slowest.Round(time.Millisecond))
}

// requireRecovery ends a trial.
func (tr *trial) requireRecovery() {
	started := time.Now()
	tr.until("the service recovers", func() bool { return len(tr.passThrough(1)) == 1 })
	recovered := time.Since(started)
	tr.endQuiet()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", tr.PID()))
	require.NoError(tr.t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(tr.t, err)
	tr.t.Logf("peak memory %d MiB; served again after %v; answers: %s", kib>>10, recovered.Round(time.Millisecond), tr.tally())
	assert.Less(tr.t, kib<<10, memoryCap)
	assert.Zero(tr.t, tr.count(http.StatusInternalServerError))
	assert.NotContains(tr.t, tr.Logs(), `"level":"ERROR"`)
}

// note records an answer. Status 0 is none.
func (tr *trial) note(status int, asked time.Time) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.statuses[status]++; status == http.StatusServiceUnavailable {
		tr.refusals = append(tr.refusals, time.Since(asked).Round(time.Millisecond))
	}
}

func (tr *trial) count(status int) int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.statuses[status]
}

func (tr *trial) refused() int { return tr.count(http.StatusServiceUnavailable) }

func (tr *trial) tally() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	n := len(tr.refusals)
	if n == 0 {
		return fmt.Sprint(tr.statuses)
	}
	slices.Sort(tr.refusals)
	return fmt.Sprintf("%v, refusals in %v (median) and %v (p99)", tr.statuses, tr.refusals[n/2], tr.refusals[n*99/100])
}

func (tr *trial) request(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, tr.URL+"/v1"+path, nil)
	r.RequestURI, r.Body, r.ContentLength = "", io.NopCloser(strings.NewReader(body)), int64(len(body))
	r.SetBasicAuth(tr.KeyID, tr.Secret)
	if len(body) > 1<<20 {
		r.Header.Set("Expect", "100-continue") // or a refusal could be lost with the connection
	}
	return r
}

// post makes a request, reads the whole answer and notes it.
func (tr *trial) post(path, body string) (status int) {
	asked := time.Now()
	if response, err := tr.http.Do(tr.request(http.MethodPost, path, body)); err == nil {
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err == nil {
			status = response.StatusCode
		}
	}
	tr.note(status, asked)
	return status
}

// open sends a request that announces missing bytes more than it has, notes the status of the
// answer and reads no further. The connection stays open until the test ends.
func (tr *trial) open(method, path, body string, missing int) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(tr.URL, "http://"))
	require.NoError(tr.t, err)
	tr.t.Cleanup(func() { conn.Close() })
	asked := time.Now()
	_, _ = fmt.Fprintf(conn, "%s /v1%s HTTP/1.1\r\nHost: kurir\r\nAuthorization: %s\r\nContent-Length: %d\r\n\r\n%s",
		method, path, tr.request(method, path, "").Header.Get("Authorization"), len(body)+missing, body)
	go func() {
		var status int
		_, _ = fmt.Fscanf(bufio.NewReaderSize(conn, 16), "HTTP/1.1 %d", &status)
		tr.note(status, asked)
	}()
}

// crowd repeats each step in n goroutines until stop is called. A step that fails is followed by a pause.
func crowd(n int, steps ...func() bool) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	for range n {
		for _, step := range steps {
			clients.Go(func() {
				for ctx.Err() == nil {
					if !step() {
						time.Sleep(250 * time.Millisecond)
					}
				}
			})
		}
	}
	return func() {
		cancel()
		clients.Wait()
	}
}
