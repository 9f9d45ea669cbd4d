package serverless_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	pushendpoint "github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

// subscription is the first of those that client.topic makes.
const subscription = "/topics/t/subscriptions/s0"

func (c client) post(path string, body any) {
	c.t.Helper()
	require.NoError(c.t, c.try(c.t.Context(), http.MethodPost, path, body, nil))
}

// awaitStatus returns the subscription's status once it meets the condition.
func (c client) awaitStatus(what string, condition func(*wire.SubscriptionStatus) bool) *wire.SubscriptionStatus {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		var sub wire.Subscription
		require.NoError(c.t, c.try(c.t.Context(), http.MethodGet, subscription, nil, &sub))
		if condition(sub.Status) {
			return sub.Status
		}
		require.True(c.t, time.Now().Before(deadline), "waiting for %s: %+v", what, sub.Status)
	}
}

func oneDeadLetter(s *wire.SubscriptionStatus) bool { return s.DeadLetters.Total == 1 }

func nothingLeft(s *wire.SubscriptionStatus) bool { return s.Backlog.Total+s.DeadLetters.Total == 0 }

func TestBreakerOpensExplainsAndCloses(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	e := newEndpoint(t, func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			http.Error(w, "database down", http.StatusServiceUnavailable)
		}
	})
	_, c := deploy(t, lambdatest.Options{})
	topic := c.topic(e)
	// The first failure takes the subscription from relay to push, which keeps the breaker.
	c.send(topic, "first")
	e.await(t, "first", 2)
	batch := make([]object, 30)
	for i := range batch {
		batch[i] = object{"body": fmt.Sprint(i)}
	}
	require.NoError(t, c.trySend(topic, batch...))
	c.awaitStatus("the breaker to open", func(s *wire.SubscriptionStatus) bool { return s.Breaker == "open" })

	var log struct{ Items []wire.Attempt }
	require.NoError(t, c.try(t.Context(), http.MethodGet, subscription+"/attempts", nil, &log))
	require.NotEmpty(t, log.Items)
	assert.Equal(t, http.StatusServiceUnavailable, log.Items[0].Status)
	assert.Contains(t, log.Items[0].Response, "database down")

	up.Store(true)
	assert.Equal(t, "closed", c.awaitStatus("the backlog to arrive", nothingLeft).Breaker)
}

func TestRefusedSMSIsRedrivenToItsReceiverAlone(t *testing.T) {
	t.Parallel()
	const served, barred = "+15555550100", "+15555550101"
	var mended atomic.Bool
	var toServed atomic.Int32
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var notice struct{ To string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&notice))
		if notice.To == served {
			toServed.Add(1)
		} else if !mended.Load() {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	t.Cleanup(gateway.Close)
	_, c := deploy(t, lambdatest.Options{
		Settings: fmt.Sprintf(`{"KURIR_SMS_PROVIDER": %q, "KURIR_GATEWAY_SECRET": %q}`, gateway.URL, pushendpoint.NewSecret()),
	})
	topic := c.topic()
	c.put(subscription, object{"type": "sms", "endpoint": "anonymous"})
	require.NoError(t, c.trySend(topic, object{"body": "m", "attributes": object{"DirectSMS": object{"Receiver": served + "," + barred}}}))
	c.awaitStatus("the refusal", func(s *wire.SubscriptionStatus) bool {
		return oneDeadLetter(s) && s.LastError != nil && strings.HasPrefix(s.LastError.Error, barred)
	})

	mended.Store(true)
	c.post(subscription+"/redrive", object{})
	c.awaitStatus("the redrive", nothingLeft)
	assert.EqualValues(t, 1, toServed.Load())
}

// The stand-in removes nothing by itself, as DynamoDB may not for days.
func TestWhatHasExpiredIsNotDeliveredThoughItIsStillStored(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{Minute: 3 * time.Second})
	topic := c.topic(e)
	c.put(queue, object{})
	c.post(subscription+"/pause", nil)
	const brief = 2 * time.Second
	setRetention(t, stack, path.Base(topic), brief)
	c.send(topic, "old")
	c.send(queue, "old")
	time.Sleep(brief)
	setRetention(t, stack, path.Base(topic), time.Hour)

	c.send(queue, "new")
	got, err := c.receive(t.Context(), object{"max": 10, "waitSeconds": 20})
	require.NoError(t, err)
	require.Len(t, got, 1)
	assert.Equal(t, "new", got[0].Body)

	c.send(topic, "new")
	c.post(subscription+"/resume", nil)
	c.awaitStatus("the expired push to become a dead letter", oneDeadLetter)
	e.await(t, "new", 1)
	require.Empty(t, e.times("old"))
	c.post(subscription+"/redrive", object{})
	e.await(t, "old", 1)
}

// setRetention changes the queue's and a topic's in the catalog itself, since the API takes no less than a minute.
func setRetention(t *testing.T, stack *lambdatest.Stack, topic string, retention time.Duration) {
	t.Helper()
	var who wire.Identity
	require.NoError(t, client{t, stack.URL, stack.AccessKeyID, stack.AccessKeySecret}.try(t.Context(), http.MethodGet, "/whoami", nil, &who))
	tables, err := dynamo.Open(t.Context(), dynamo.Config{Client: stack.DB.Client, TablePrefix: stack.DB.Prefix})
	require.NoError(t, err)
	defer tables.Close()
	records := catalog.New(tables, time.Now)
	_, err = records.Queues.Update(t.Context(), who.Account, path.Base(queue), func(q *model.Queue) (*model.Queue, error) {
		q.Retention = retention
		return q, nil
	})
	require.NoError(t, err)
	_, err = records.Topics.Update(t.Context(), who.Account, topic, func(topic *model.Topic) (*model.Topic, error) {
		topic.Retention = retention
		return topic, nil
	})
	require.NoError(t, err)
	time.Sleep(catalog.SharedCacheLife)
}
