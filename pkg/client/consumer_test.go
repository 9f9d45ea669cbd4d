package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// journal collects what goroutines saw.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) note(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf(format, args...))
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

func (j *journal) handle(_ context.Context, message *wire.Message) error {
	j.note("%s", message.Text())
	return nil
}

func (j *journal) onError(err error) { j.note("%v", err) }

// start runs a consumer until stop is called or the test ends.
func start(t *testing.T, consumer *client.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- consumer.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
	})
	t.Cleanup(stop)
	return stop
}

func backlogOf(t *testing.T, queue client.Queue) wire.Counts {
	t.Helper()
	return must(queue.Get(t.Context()))(t).Status.Backlog
}

func TestConsumerRunsKeysInParallelAndEachInOrder(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		var drafts []wire.Draft
		for i := range 60 {
			drafts = append(drafts, wire.Draft{Body: strconv.Itoa(i / 6), OrderKey: strconv.Itoa(i % 6)})
		}
		queue := s.queue(drafts...)
		var mu sync.Mutex
		done, busy, peak := map[string]string{}, map[string]bool{}, 0
		start(t, queue.NewConsumer(func(_ context.Context, m *wire.Message) error {
			mu.Lock()
			assert.False(t, busy[m.OrderKey])
			busy[m.OrderKey] = true
			peak = max(peak, len(busy))
			mu.Unlock()
			time.Sleep(time.Second)
			mu.Lock()
			defer mu.Unlock()
			delete(busy, m.OrderKey)
			if m.Text() == "3" && m.Attempt == 1 {
				return errors.New("not yet")
			}
			done[m.OrderKey] += m.Text()
			return nil
		}, client.ConsumerOptions{Concurrency: 4, OnError: func(error) {}}))
		time.Sleep(time.Minute)
		assert.Zero(t, backlogOf(t, queue).Total)
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, 4, peak)
		for key := range 6 {
			assert.Equal(t, "0123456789", done[strconv.Itoa(key)])
		}
	})
}

func TestASteadyConsumerNeedsOneRequestForEachBatch(t *testing.T) {
	t.Parallel()
	for _, concurrency := range []int{1, 20} {
		simulate(t, func(t *testing.T, s *server) {
			queue, failures := s.queue(make([]wire.Draft, 100)...), &journal{}
			s.inject("receive", delay(roundTrip))
			stop := start(t, queue.NewConsumer(func(context.Context, *wire.Message) error {
				time.Sleep(roundTrip / 3)
				return nil
			}, client.ConsumerOptions{Concurrency: concurrency, OnError: failures.onError}))
			time.Sleep(5 * time.Second)
			assert.Zero(t, backlogOf(t, queue).Total, "the last are acknowledged before the poll waits")
			assert.LessOrEqual(t, s.triesOf("receive")+s.triesOf("ack"), map[int]int{1: 101, 20: 25}[concurrency])
			stop()
			assert.Empty(t, failures.read(), "a stop does not take spent receipts for lost ones")
		})
	}
}

func TestAcknowledgementsDoNotDependOnReceives(t *testing.T) {
	t.Parallel()
	for _, trouble := range []fault{refuseConnection, loseAnswer, func(func() *http.Response) (*http.Response, error) {
		time.Sleep(20 * time.Second)
		return refuseConnection(nil)
	}} {
		simulate(t, func(t *testing.T, s *server) {
			queue, seen := s.queue(wire.Draft{Body: "1s"}, wire.Draft{Body: "2s"}), &journal{}
			start(t, queue.NewConsumer(func(ctx context.Context, m *wire.Message) error {
				time.Sleep(must(time.ParseDuration(m.Text()))(t))
				return seen.handle(ctx, m)
			}, client.ConsumerOptions{Concurrency: 2, OnError: func(error) {}}))
			time.Sleep(time.Second / 2)
			s.inject("receive", trouble)
			time.Sleep(5 * time.Second)
			assert.LessOrEqual(t, backlogOf(t, queue).Total, int64(1), "only the one that a hanging receive carries may be left")
			s.inject("receive", nil)
			time.Sleep(time.Minute)
			assert.Equal(t, []string{"1s", "2s"}, seen.read())
			assert.Zero(t, backlogOf(t, queue).Total)
		})
	}
}

func TestConsumerKeepsALeaseThroughAShortOutage(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, seen := s.queue(wire.Draft{}), &journal{}
		start(t, queue.NewConsumer(func(ctx context.Context, m *wire.Message) error {
			time.Sleep(time.Hour)
			seen.note("attempt %d: %v", m.Attempt, ctx.Err())
			return nil
		}, client.ConsumerOptions{Concurrency: 2, OnError: func(error) {}}))
		time.Sleep(65 * time.Second)
		s.inject("extend", refuseConnection)
		time.Sleep(10 * time.Second)
		s.inject("extend", nil)
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"attempt 1: <nil>"}, seen.read())
		assert.Zero(t, backlogOf(t, queue).Total)
	})
}

func TestHandlerLearnsOfALostLease(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, began, cause := s.queue(wire.Draft{}), time.Now(), make(chan error)
		s.inject("extend", refuseConnection)
		start(t, queue.NewConsumer(func(ctx context.Context, m *wire.Message) error {
			if m.Attempt == 1 {
				<-ctx.Done()
				cause <- context.Cause(ctx)
			}
			return nil
		}, client.ConsumerOptions{OnError: func(error) {}}))
		require.ErrorIs(t, <-cause, client.ErrLeaseLost)
		assert.Equal(t, 30*time.Second, time.Since(began))
	})
}

func TestFailureReleasesTheMessageWithBackoff(t *testing.T) {
	t.Parallel()
	for want, backoff := range map[string]func(int) time.Duration{
		"[0s 1s 6s 16s]":      nil,
		"[0s 1m0s 3m0s 6m0s]": func(attempt int) time.Duration { return time.Duration(attempt) * time.Minute },
	} {
		simulate(t, func(t *testing.T, s *server) {
			queue, began, tried, failures := s.queue(wire.Draft{}), time.Now(), &journal{}, &journal{}
			start(t, queue.NewConsumer(func(_ context.Context, m *wire.Message) error {
				tried.note("%v", time.Since(began).Round(time.Second))
				switch m.Attempt {
				case 1:
					return errors.New("database down")
				case 2:
					panic("oops")
				case 3:
					runtime.Goexit()
				}
				return nil
			}, client.ConsumerOptions{Backoff: backoff, OnError: failures.onError}))
			time.Sleep(10 * time.Minute)
			assert.Equal(t, want, fmt.Sprint(tried.read()))
			require.Len(t, failures.read(), 3)
			assert.Contains(t, failures.read()[0], "database down")
			assert.Contains(t, failures.read()[1], "panic: oops")
			assert.Zero(t, backlogOf(t, queue).Total)
		})
	}
}

func TestALastFailureIsADeadLetterWhateverTheBackoff(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue(wire.Draft{})
		must(queue.Update(t.Context(), wire.QueueSettings{MaxReceiveCount: new(1)}))(t)
		start(t, queue.NewConsumer(func(context.Context, *wire.Message) error { return errors.New("no") },
			client.ConsumerOptions{Backoff: func(int) time.Duration { return time.Hour }, OnError: func(error) {}}))
		time.Sleep(time.Second)
		assert.EqualValues(t, 1, must(queue.Get(t.Context()))(t).Status.DeadLetters.Total)
	})
}

func TestStopFinishesOrHandsBack(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue(wire.Draft{Body: "quick"}, wire.Draft{Body: "endless"})
		stop := start(t, queue.NewConsumer(func(ctx context.Context, m *wire.Message) error {
			if m.Text() == "quick" {
				time.Sleep(5 * time.Second)
			} else {
				<-ctx.Done()
			}
			return ctx.Err()
		}, client.ConsumerOptions{Concurrency: 3, StopTimeout: time.Minute}))
		time.Sleep(time.Second)
		began := time.Now()
		stop()
		assert.Equal(t, time.Minute, time.Since(began))
		left := must(queue.Receive(t.Context(), wire.Receive{Max: 2}))(t).Messages
		require.Len(t, left, 1)
		assert.Equal(t, "endless", left[0].Text())
		assert.Equal(t, 1, left[0].Attempt, "the stop cost it no attempt")
		assert.EqualValues(t, 1, backlogOf(t, queue).Total)
	})
}

func TestStopHandsBackWhatWasOnItsWay(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, seen := s.queue(wire.Draft{}), &journal{}
		s.inject("receive", once(func(serve func() *http.Response) (*http.Response, error) {
			defer time.Sleep(200 * time.Millisecond)
			return serve(), nil
		}))
		stop := start(t, queue.NewConsumer(seen.handle, client.ConsumerOptions{}))
		time.Sleep(100 * time.Millisecond)
		stop()
		assert.Empty(t, seen.read())
		assert.Equal(t, 1, must(queue.Receive(t.Context(), wire.Receive{}))(t).Messages[0].Attempt)
	})
}

func TestConsumerOutlivesAnOutageButNotItsQueue(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, seen, failures, ended := s.queue(wire.Draft{Body: "x"}), &journal{}, &journal{}, make(chan error)
		s.inject("receive", answerWith(503, ""))
		go func() {
			ended <- queue.NewConsumer(seen.handle, client.ConsumerOptions{OnError: failures.onError}).Run(t.Context())
		}()
		time.Sleep(10 * time.Minute)
		assert.Less(t, s.triesOf("receive"), 600, "it backs off")
		assert.NotEmpty(t, failures.read())
		s.inject("receive", nil)
		time.Sleep(10 * time.Second)
		assert.Equal(t, []string{"x"}, seen.read())
		require.NoError(t, queue.Delete(t.Context()))
		assert.Equal(t, model.QueueNotFound, client.CodeOf(<-ended))
	})
}

func TestRollingDeployOfANewFilterLosesNothing(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		topic, seen, failures := s.Topic("t"), &journal{}, &journal{}
		must(topic.Create(t.Context(), wire.TopicSettings{}))(t)
		deploy := func(tags string) func() {
			defer time.Sleep(time.Second)
			return start(t, topic.Group("g").NewConsumer(seen.handle, client.ConsumerOptions{Filter: &wire.Filter{Expression: tags}, OnError: failures.onError}))
		}
		stopOld := deploy("A")
		deploy("A || B")
		must(topic.Send(t.Context(), wire.Draft{Body: "a", Tag: "A"}, wire.Draft{Body: "b", Tag: "B"}))(t)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"a"}, seen.read())
		assert.Contains(t, failures.read()[0], `TAG "A", not TAG "A || B"`)
		stopOld()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"a", "b"}, seen.read())
	})
}

func TestLiteTopicsChangeWhileRunning(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		ctx, topic := t.Context(), s.Topic("t")
		group := topic.Group("g")
		must(topic.Create(ctx, wire.TopicSettings{Type: new("lite")}))(t)
		must(group.Create(ctx, wire.GroupSettings{Exclusive: new(true)}))(t)
		publish := func(liteTopic, body string) {
			must(topic.Send(ctx, wire.Draft{LiteTopic: liteTopic, Body: body}))(t)
			time.Sleep(2 * time.Second)
		}
		first, second, lost := &journal{}, &journal{}, &journal{}
		consumer := group.NewConsumer(first.handle, client.ConsumerOptions{
			LiteTopics: []string{"a"}, OnLost: func(names []string) { lost.note("%v", names) },
		})
		start(t, consumer)
		publish("a", "a1")
		publish("b", "b1")
		require.NoError(t, consumer.SetLiteTopics(ctx, "b"))
		assert.Equal(t, model.InvalidName, client.CodeOf(consumer.SetLiteTopics(ctx, "no good")))
		publish("a", "a2")
		assert.Equal(t, []string{"a1", "b1"}, first.read())

		stopSecond := start(t, group.NewConsumer(second.handle, client.ConsumerOptions{LiteTopics: []string{"b"}}))
		time.Sleep(10 * time.Minute)
		publish("b", "b2")
		assert.Equal(t, []string{"b2"}, second.read(), "the last to name it keeps it")
		stopSecond()
		publish("b", "b3")
		time.Sleep(40 * time.Second)
		assert.Equal(t, []string{"a1", "b1", "b3"}, first.read())
		assert.Equal(t, []string{"[b]", "[]"}, lost.read())
	})
}

func TestForgottenConsumerIsToldAndNamesItsLiteTopicsAgain(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		ctx, topic := t.Context(), s.Topic("t")
		group := topic.Group("g")
		must(topic.Create(ctx, wire.TopicSettings{Type: new("lite")}))(t)
		must(group.SetLiteTopics(ctx, "c", []string{"a"}))(t)
		time.Sleep(time.Hour)
		_, err := group.Receive(ctx, wire.Receive{Consumer: "c"})
		require.Equal(t, model.NotFound, client.CodeOf(err))

		seen := &journal{}
		start(t, group.NewConsumer(seen.handle, client.ConsumerOptions{LiteTopics: []string{"a"}, Name: "c", Wait: time.Second}))
		time.Sleep(time.Second / 2)
		request := must(http.NewRequestWithContext(ctx, http.MethodDelete, "http://kurir.test/v1/topics/t/groups/g/consumers/c", http.NoBody))(t)
		request.SetBasicAuth(brokertest.RootKey.KeyID, brokertest.RootKey.Secret)
		response, err := s.RoundTrip(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		must(topic.Send(ctx, wire.Draft{LiteTopic: "a", Body: "a1"}))(t)
		time.Sleep(3 * time.Second)
		assert.Equal(t, []string{"a1"}, seen.read())
	})
}
