// Package jsonapi_test runs the JSON API's rules against the real binary on each store, and against
// the Lambda functions.
package jsonapi_test

import (
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

const (
	// patience bounds a wait for something that must happen. It only runs out in a failing test.
	patience = time.Minute
	// longLease keeps a slow machine from ending a lease that a test relies on.
	longLease = 600
	// atOnce is above the number of cores, because scenarios mostly wait.
	atOnce = 6
)

type scenarios map[string]func(*scene)

func TestAPI(t *testing.T) {
	t.Parallel()
	all := scenarios{}
	for _, some := range []scenarios{subscriptionRules, groupRules, liteRules, deliveryRules, pushRules, backlogRules} {
		maps.Copy(all, some)
	}
	all.run(t)
}

func (all scenarios) run(t *testing.T) {
	target.Each(t, func(t *testing.T, tg *target.Target) {
		var running sync.WaitGroup
		slots := make(chan struct{}, atOnce)
		for name, play := range all {
			slots <- struct{}{}
			running.Go(func() {
				defer func() { <-slots }()
				t.Run(name, func(t *testing.T) { play(newScene(t, tg, name)) })
			})
		}
		running.Wait()
	})
}

// scene is one scenario's view of a target that others share. Its resources carry its name.
type scene struct {
	*testing.T
	api    *client.Client
	target *target.Target
	name   string
}

func newScene(t *testing.T, tg *target.Target, name string) *scene {
	t.Helper()
	api, err := client.New(client.Config{Endpoint: tg.URL, KeyID: tg.KeyID, Secret: tg.Secret})
	require.NoError(t, err)
	t.Cleanup(api.Close)
	return &scene{T: t, api: api, target: tg, name: name}
}

func must[T any](value T, err error) func(*scene) T {
	return func(s *scene) T {
		s.Helper()
		require.NoError(s, err)
		return value
	}
}

func (s *scene) queue(suffix string, settings wire.QueueSettings) client.Queue {
	s.Helper()
	queue := s.api.Queue(s.name + suffix)
	must(queue.Create(s.Context(), settings))(s)
	return queue
}

func (s *scene) topic(suffix string) client.Topic { return s.topicWith(suffix, wire.TopicSettings{}) }

func (s *scene) liteTopic() client.Topic {
	return s.topicWith("-lite", wire.TopicSettings{Type: new("lite")})
}

func (s *scene) topicWith(suffix string, settings wire.TopicSettings) client.Topic {
	s.Helper()
	topic := s.api.Topic(s.name + suffix)
	must(topic.Create(s.Context(), settings))(s)
	return topic
}

func (s *scene) group(topic client.Topic, name string, settings wire.GroupSettings) client.Group {
	s.Helper()
	must(topic.Group(name).Create(s.Context(), settings))(s)
	return topic.Group(name)
}

func tags(expression string) *wire.Filter { return &wire.Filter{Type: "TAG", Expression: expression} }

// tagged returns a message for each tag, with the tag as its body.
func tagged(names ...string) (drafts []wire.Draft) {
	for _, tag := range names {
		drafts = append(drafts, wire.Draft{Body: tag, Tag: tag})
	}
	return drafts
}

func (s *scene) send(to client.Sender, drafts ...wire.Draft) []wire.Sent {
	s.Helper()
	return must(to.Send(s.Context(), drafts...))(s)
}

// poll receives once, waiting up to a second, which covers the lag of a store's index.
func (s *scene) poll(from client.Receiver, options wire.Receive) wire.Received {
	s.Helper()
	options.WaitSeconds, options.VisibilitySeconds = 1, longLease
	return must(from.Receive(s.Context(), options))(s)
}

// hold leases exactly n messages.
func (s *scene) hold(from client.Receiver, options wire.Receive, n int) (held []wire.Message) {
	s.Helper()
	for deadline := time.Now().Add(patience); len(held) < n; {
		require.True(s, time.Now().Before(deadline), "got %q, not %d messages", bodies(held), n)
		options.Max = n - len(held)
		held = append(held, s.poll(from, options).Messages...)
	}
	return held
}

// consume receives and acknowledges exactly n messages, one at a time.
func (s *scene) consume(from client.Receiver, options wire.Receive, n int) (got []wire.Message) {
	s.Helper()
	for range n {
		got = append(got, s.hold(from, options, 1)...)
		s.ack(from, got[len(got)-1])
	}
	return got
}

// drain consumes the messages with these bodies, in any order, and requires that no other follows.
func (s *scene) drain(from client.Receiver, options wire.Receive, want ...string) {
	s.Helper()
	assert.ElementsMatch(s, want, bodies(s.consume(from, options, len(want))))
	assert.Empty(s, bodies(s.poll(from, options).Messages))
}

func (s *scene) ack(from client.Receiver, messages ...wire.Message) {
	s.Helper()
	for _, message := range messages {
		require.NoError(s, must(from.Ack(s.Context(), message.Receipt))(s)[0].Err())
	}
}

func (s *scene) release(from client.Receiver, message wire.Message) {
	s.Helper()
	results := must(from.Extend(s.Context(), wire.Extend{Receipts: []string{message.Receipt}, VisibilitySeconds: new(int64(0))}))(s)
	require.NoError(s, results[0].Err())
}

// until calls check until it holds.
func (s *scene) until(what string, check func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !check(); time.Sleep(100 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

// deadLetter waits for a backlog's one dead letter. On DynamoDB a list may lag behind the move.
func (s *scene) deadLetter(of client.Backlog) wire.Message {
	s.Helper()
	var dead []wire.Message
	s.until("there is a dead letter", func() bool {
		dead = must(of.DeadLetters(client.BrowseOptions{}).Collect(s.Context()))(s)
		return len(dead) > 0
	})
	require.Len(s, dead, 1)
	return dead[0]
}

// mark returns a time after all that was published so far, and before all that follows.
func mark() time.Time {
	const apart = 5 * time.Millisecond
	time.Sleep(apart)
	defer time.Sleep(apart)
	return time.Now()
}

func bodies(messages []wire.Message) (texts []string) {
	for _, message := range messages {
		texts = append(texts, message.Text())
	}
	return texts
}
