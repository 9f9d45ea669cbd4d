package client_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const roundTrip = 10 * time.Millisecond

// delay holds each answer back.
func delay(by time.Duration) fault {
	return func(serve func() *http.Response) (*http.Response, error) {
		defer time.Sleep(by)
		return serve(), nil
	}
}

// inOrder starts n calls, each once the one before is waiting, and returns when all have.
func inOrder(n int, call func(i int)) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { call(i) })
		synctest.Wait()
	}
	calls.Wait()
}

// stored returns the body of each message in the backlog, by id.
func stored(t *testing.T, queue client.Queue) map[string]string {
	bodies := map[string]string{}
	for _, message := range must(queue.Messages(client.BrowseOptions{}).Collect(t.Context()))(t) {
		bodies[message.ID] = message.Text()
	}
	return bodies
}

func TestConcurrentSendsShareRequestsAndEachGetsItsOwnResults(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, sent := s.queue(), make([][]wire.Sent, 80)
		s.inject("messages", delay(roundTrip))
		began := time.Now()
		inOrder(len(sent), func(i int) {
			sent[i] = must(s.Queue("q").Send(t.Context(), wire.Draft{Body: fmt.Sprint(i, "a")}, wire.Draft{Body: fmt.Sprint(i, "b")}))(t)
		})
		assert.Equal(t, 3, s.triesOf("messages"), "the first alone, a full batch at once, and the rest")
		assert.Equal(t, 2*roundTrip, time.Since(began))
		bodies := stored(t, queue)
		assert.Len(t, bodies, 2*len(sent))
		for i, results := range sent {
			assert.Equal(t, []string{fmt.Sprint(i, "a"), fmt.Sprint(i, "b")}, []string{bodies[results[0].ID], bodies[results[1].ID]})
		}
	})
}

type traceKey struct{}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestALoneOrUnsharedCallMakesItsOwnRequestAtOnce(t *testing.T) {
	t.Parallel()
	for unshared, callers := range map[bool]int{false: 1, true: 5} {
		simulate(t, func(t *testing.T, s *server) {
			s.queue()
			s.inject("messages", delay(roundTrip))
			api := must(client.New(client.Config{
				Endpoint: "http://kurir.test", KeyID: brokertest.RootKey.KeyID, Secret: brokertest.RootKey.Secret, Unshared: unshared,
				HTTPClient: &http.Client{Transport: transport(func(r *http.Request) (*http.Response, error) {
					assert.NotNil(t, r.Context().Value(traceKey{}))
					return s.RoundTrip(r)
				})},
			}))(t)
			began := time.Now()
			inOrder(callers, func(i int) { must(api.Queue("q").Send(context.WithValue(t.Context(), traceKey{}, i), wire.Draft{}))(t) })
			assert.Equal(t, roundTrip, time.Since(began))
		})
	}
}

func TestABadMessageFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, good := s.queue(), wire.Draft{Body: "good"}
		s.inject("messages", delay(roundTrip))
		calls := [][]wire.Draft{{good}, {good}, {good, {Priority: 99}}, {{Tag: "\xff"}}, {{Body: strings.Repeat("x", 70_000)}}, {}, {good}}
		errs := make([]error, len(calls))
		inOrder(len(calls), func(i int) { _, errs[i] = queue.Send(t.Context(), calls[i]...) })
		require.ErrorContains(t, errs[2], "message 2 of 2")
		require.ErrorContains(t, errs[3], "encode")
		assert.Equal(t, model.TooLarge, client.CodeOf(errs[4]))
		assert.Equal(t, model.InvalidArgument, client.CodeOf(errs[5]))
		assert.Equal(t, []error{nil, nil, nil}, []error{errs[0], errs[1], errs[6]})
		assert.Len(t, stored(t, queue), 3)
	})
}

func TestACallerThatGivesUpFailsNoOther(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue()
		s.inject("messages", delay(roundTrip))
		// The second gives up before the shared request leaves, and the third while it runs.
		timeouts := []time.Duration{time.Hour, roundTrip / 2, 3 * roundTrip / 2, time.Hour}
		inOrder(len(timeouts), func(i int) {
			ctx, cancel := context.WithTimeout(t.Context(), timeouts[i])
			defer cancel()
			began := time.Now()
			_, err := queue.Send(ctx, wire.Draft{Body: strconv.Itoa(i)})
			if timeouts[i] == time.Hour {
				assert.NoError(t, err)
			} else if assert.ErrorIs(t, err, context.DeadlineExceeded) {
				assert.Equal(t, timeouts[i], time.Since(began))
			}
		})
		var bodies []string
		for _, body := range stored(t, queue) {
			bodies = append(bodies, body)
		}
		assert.ElementsMatch(t, []string{"0", "2", "3"}, bodies)
	})
}

func TestARepeatLeavesOutACallerThatGaveUp(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue()
		s.inject("messages", delay(roundTrip))
		inOrder(3, func(i int) {
			if i != 1 {
				must(queue.Send(t.Context(), wire.Draft{Body: "patient"}))(t)
				return
			}
			s.inject("messages", func(func() *http.Response) (*http.Response, error) {
				return nil, &net.OpError{Op: "dial", Err: io.EOF}
			})
			ctx, cancel := context.WithTimeout(t.Context(), 2*roundTrip)
			defer cancel()
			_, err := queue.Send(ctx, wire.Draft{Body: "abandoned"})
			s.inject("messages", nil)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
		assert.Equal(t, []string{"patient", "patient"}, slices.Collect(maps.Values(stored(t, queue))))
	})
}

func TestASharedSendIsRepeatedOnlyForCallersThatDeduplicate(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue, start := s.queue(), time.Now()
		s.inject("messages", func(serve func() *http.Response) (*http.Response, error) {
			time.Sleep(roundTrip)
			if time.Since(start) <= 2*roundTrip {
				return loseAnswer(serve)
			}
			return serve(), nil
		})
		inOrder(8, func(i int) {
			if i%2 == 0 {
				must(queue.Send(t.Context(), wire.Draft{DeduplicationID: strconv.Itoa(i)}))(t)
				return
			}
			_, err := queue.Send(t.Context(), wire.Draft{})
			assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		})
		assert.Len(t, stored(t, queue), 8)
	})
}

func TestAHangingRequestHoldsOthersUpOnlyBriefly(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue()
		s.inject("messages", delay(time.Minute))
		inOrder(2, func(i int) {
			began := time.Now()
			if i == 1 {
				s.inject("messages", nil)
				must(queue.Send(t.Context(), wire.Draft{}))(t)
			}
			must(queue.Send(t.Context(), wire.Draft{}))(t)
			assert.Equal(t, []time.Duration{time.Minute, 250 * time.Millisecond}[i], time.Since(began))
		})
	})
}

func TestSharedReceivesAndAcksKeepAKeyWithOneCaller(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		var drafts []wire.Draft
		for i := range 20 {
			drafts = append(drafts, wire.Draft{Body: strconv.Itoa(i / 5), OrderKey: strconv.Itoa(i % 5)})
		}
		queue, got := s.queue(drafts...), make([][]wire.Message, 10)
		s.inject("receive", delay(roundTrip))
		s.inject("ack", delay(roundTrip))
		inOrder(len(got), func(i int) { got[i] = must(queue.Receive(t.Context(), wire.Receive{}))(t).Messages })
		assert.Less(t, s.triesOf("receive"), 6)
		receipts := []string{"forged"}
		for _, messages := range got {
			for _, message := range messages {
				assert.Equal(t, "0", message.Text())
				receipts = append(receipts, message.Receipt)
			}
		}
		require.Len(t, receipts, 1+5)
		receipts[0], receipts[3] = receipts[3], receipts[0]
		inOrder(len(receipts), func(i int) { assert.Equal(t, i != 3, must(queue.Ack(t.Context(), receipts[i]))(t)[0].OK) })
		assert.Equal(t, 2, s.triesOf("ack"))
	})
}

func TestASharedReceiveLeavesNobodyEmptyHandedBesideABacklog(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue()
		must(queue.Update(t.Context(), wire.QueueSettings{MaxBytes: new(model.MaxBodyLimit)}))(t)
		for range 4 {
			must(queue.Send(t.Context(), wire.Draft{Body: strings.Repeat("x", 3<<20)}))(t)
		}
		s.inject("receive", delay(roundTrip))
		inOrder(4, func(int) { assert.Len(t, must(queue.Receive(t.Context(), wire.Receive{}))(t).Messages, 1) })
	})
}

func TestWhatWasLeasedForACallerThatGaveUpIsHandedBack(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue(make([]wire.Draft, 3)...)
		s.inject("receive", delay(roundTrip))
		inOrder(3, func(i int) {
			ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Hour, 3 * roundTrip / 2, time.Hour}[i])
			defer cancel()
			got, err := queue.Receive(ctx, wire.Receive{})
			assert.Equal(t, i == 1, err != nil)
			assert.Equal(t, i == 1, len(got.Messages) == 0)
		})
		time.Sleep(time.Second)
		back := must(queue.Receive(t.Context(), wire.Receive{Max: 3}))(t).Messages
		require.Len(t, back, 1)
		assert.Equal(t, 1, back[0].Attempt)
	})
}

func TestRandomCallersGetOnlyTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	simulate(t, func(t *testing.T, s *server) {
		queue := s.queue()
		s.inject("messages", delay(roundTrip))
		var confirmed sync.Map
		inOrder(30, func(caller int) {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for call := range 20 {
				drafts := make([]wire.Draft, 1+random.IntN(8))
				for i := range drafts {
					drafts[i].Body = fmt.Sprint(caller, call, i)
				}
				bad := random.IntN(40) == 0
				if bad {
					drafts[0].Priority = 99
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(60))*time.Millisecond)
				sent, err := queue.Send(ctx, drafts...)
				assert.True(t, ctx.Err() != nil || bad == (err != nil), err)
				cancel()
				for i := range sent {
					confirmed.Store(sent[i].ID, drafts[i].Body)
				}
			}
		})
		time.Sleep(time.Second)
		bodies, checked := stored(t, queue), 0
		for id, body := range confirmed.Range {
			assert.Equal(t, body, bodies[id.(string)])
			checked++
		}
		assert.Greater(t, checked, 1000)
		seen := map[string]bool{}
		for _, body := range bodies {
			require.False(t, seen[body], "stored twice: %s", body)
			seen[body] = true
		}
	})
}
