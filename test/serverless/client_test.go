package serverless_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

// patience is how long a test waits for what should take a moment, on a loaded machine.
const patience = 90 * time.Second

// queue is the one that a test receives from.
const queue = "/queues/q"

type object = map[string]any

// client calls the JSON API.
type client struct {
	t               testing.TB
	url, id, secret string
}

// deploy starts a stack whose schedule ticks only when told to, unless the options say otherwise.
func deploy(t *testing.T, options lambdatest.Options) (*lambdatest.Stack, client) {
	t.Helper()
	if options.Minute == 0 {
		options.Minute = -1
	}
	stack := lambdatest.New(t, options)
	return stack, client{t, stack.URL, stack.AccessKeyID, stack.AccessKeySecret}
}

func (c client) try(ctx context.Context, method, path string, body, into any) error {
	text, err := json.Marshal(body)
	if err != nil {
		return err
	}
	if body == nil {
		text = nil
	}
	r, err := http.NewRequestWithContext(ctx, method, c.url+"/v1"+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	r.Header.Set("Content-Type", "application/json")
	r.SetBasicAuth(c.id, c.secret)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	case into == nil:
		return nil
	}
	return json.Unmarshal(text, into)
}

func (c client) put(path string, settings object) {
	c.t.Helper()
	require.NoError(c.t, c.try(c.t.Context(), http.MethodPut, path, settings, nil))
}

func (c client) trySend(path string, messages ...object) error {
	return c.try(c.t.Context(), http.MethodPost, path+"/messages", object{"messages": messages}, nil)
}

func (c client) send(path, body string) {
	c.t.Helper()
	require.NoError(c.t, c.trySend(path, object{"body": body}))
}

type delivery struct {
	Body, Receipt string
	Attempt       int
}

func (c client) receive(ctx context.Context, options object) ([]delivery, error) {
	var answer struct{ Messages []delivery }
	err := c.try(ctx, http.MethodPost, queue+"/receive", options, &answer)
	return answer.Messages, err
}

// ack reports whether the messages were all deleted.
func (c client) ack(messages ...delivery) (bool, error) {
	var receipts []string
	for _, m := range messages {
		receipts = append(receipts, m.Receipt)
	}
	type result struct{ OK bool }
	var answer struct{ Results []result }
	err := c.try(c.t.Context(), http.MethodPost, queue+"/ack", object{"receipts": receipts}, &answer)
	return slices.Equal(answer.Results, slices.Repeat([]result{{true}}, len(messages))), err
}

// endpoint is a subscriber that notes when each body arrives.
type endpoint struct {
	*httptest.Server
	mu       sync.Mutex
	arrivals map[string][]time.Time
}

// newEndpoint answers with the handler, or 200 if that is nil.
func newEndpoint(t *testing.T, handler http.HandlerFunc) *endpoint {
	t.Helper()
	e := &endpoint{arrivals: map[string][]time.Time{}}
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		e.mu.Lock()
		e.arrivals[string(body)] = append(e.arrivals[string(body)], time.Now())
		e.mu.Unlock()
		if handler != nil {
			handler(w, r)
		}
	}))
	t.Cleanup(func() {
		e.CloseClientConnections()
		e.Close()
	})
	return e
}

func (e *endpoint) times(body string) []time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.arrivals[body])
}

// await returns the first n times at which the body arrived.
func (e *endpoint) await(t *testing.T, body string, n int) []time.Time {
	t.Helper()
	eventually(t, func() bool { return len(e.times(body)) >= n }, "%d arrivals of %.40q", n, body)
	return e.times(body)[:n]
}

func eventually(t *testing.T, condition func() bool, format string, args ...any) {
	t.Helper()
	if !assert.Eventuallyf(t, condition, patience, 10*time.Millisecond, "waiting for "+format, args...) {
		t.FailNow()
	}
}
