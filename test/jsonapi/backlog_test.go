package jsonapi_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const unknownID = "00000000000000000000000000000001"

// onlyFirstWorked checks the answer to a call that named id and then unknownID.
func (s *scene) onlyFirstWorked(id string, progress wire.Progress) {
	s.Helper()
	require.Len(s, progress.Results, 2)
	assert.Equal(s, wire.Result{MessageID: id, OK: true}, progress.Results[0])
	assert.Equal(s, unknownID, progress.Results[1].MessageID)
	assert.Equal(s, model.NotFound, progress.Results[1].Code)
	assert.Equal(s, 1, progress.Messages)
	assert.True(s, progress.Done)
}

var backlogRules = scenarios{
	"OneMessageIsPurgedOrReplayedByItsID": func(s *scene) {
		topic := s.topic("")
		group := s.group(topic, "g", wire.GroupSettings{})
		id := strings.ToLower(s.send(topic.Sender, tagged("a", "b")...)[0].ID)
		ids := []string{id, unknownID}
		s.onlyFirstWorked(id, must(group.PurgeMessages(s.Context(), wire.Purge{MessageIDs: ids}))(s))
		s.drain(group.Receiver, wire.Receive{}, "b")
		s.onlyFirstWorked(id, must(group.Replay(s.Context(), wire.Replay{MessageIDs: ids}))(s))
		s.drain(group.Receiver, wire.Receive{}, "a")
	},

	"AFailedLastAttemptIsADeadLetterAtOnce": func(s *scene) {
		queue := s.queue("", wire.QueueSettings{MaxReceiveCount: new(1)})
		sent := s.send(queue.Sender, tagged("a", "b")...)
		held := s.hold(queue.Receiver, wire.Receive{}, 2)
		must(queue.Extend(s.Context(), wire.Extend{
			Receipts: []string{held[0].Receipt, held[1].Receipt}, VisibilitySeconds: new(int64(longLease)), Failed: true,
		}))(s)
		s.onlyFirstWorked(sent[0].ID, must(queue.Redrive(s.Context(), wire.Redrive{MessageIDs: []string{sent[0].ID, unknownID}}))(s))
		s.drain(queue.Receiver, wire.Receive{}, "a")
		s.onlyFirstWorked(sent[1].ID, must(queue.PurgeMessages(s.Context(), wire.Purge{DeadLetters: true, MessageIDs: []string{sent[1].ID, unknownID}}))(s))
		assert.Empty(s, must(queue.DeadLetters(client.BrowseOptions{}).Collect(s.Context()))(s))
	},

	"RetryBringsWaitingPushesForward": func(s *scene) {
		topic, hook := s.topic(""), s.endpoint()
		hook.failures.Store(2)
		sub, _ := hook.subscribe(topic, wire.SubscriptionSettings{RetrySeconds: []int64{3600}})
		id := s.send(topic.Sender, tagged("a", "b")...)[1].ID
		s.until("both wait for a retry", func() bool {
			return len(must(sub.Attempts(client.BrowseOptions{}).Collect(s.Context()))(s)) == 2 &&
				must(sub.Get(s.Context()))(s).Status.Backlog.Inactive == 2
		})
		// The count shows that the call, not the schedule, made each due. An attempt may be listed just before its retry is stored.
		s.until("one is brought forward", func() bool {
			return must(sub.Retry(s.Context(), wire.Retry{MessageIDs: []string{id}}))(s).Messages == 1
		})
		assert.Equal(s, "b", hook.next().body)
		s.until("the other is brought forward", func() bool { return must(sub.Retry(s.Context(), wire.Retry{}))(s).Messages == 1 })
		assert.Equal(s, "a", hook.next().body)
	},

	"AReceiveAcknowledgesFirst": func(s *scene) {
		queue := s.queue("", wire.QueueSettings{})
		s.send(queue.Sender, wire.Draft{Body: "1", OrderKey: "k"}, wire.Draft{Body: "2", OrderKey: "k"})
		first := s.hold(queue.Receiver, wire.Receive{}, 1)[0]
		got := must(queue.Receive(s.Context(), wire.Receive{Ack: []string{first.Receipt, "forged"}, WaitSeconds: 20}))(s)
		assert.Equal(s, []string{"2"}, bodies(got.Messages))
		assert.True(s, got.AckResults[0].OK)
		assert.Equal(s, model.InvalidReceipt, got.AckResults[1].Code)
	},

	"AChangeFromAnOldVersionIsRefused": func(s *scene) {
		queue := s.queue("", wire.QueueSettings{})
		read := must(queue.Get(s.Context()))(s)
		changed := must(queue.UpdateIf(s.Context(), read.Version, wire.QueueSettings{MaxReceiveCount: new(3)}))(s)
		_, err := queue.UpdateIf(s.Context(), read.Version, read.QueueSettings)
		assert.Equal(s, model.VersionConflict, client.CodeOf(err))
		assert.Equal(s, changed.Meta, must(queue.Get(s.Context()))(s).Meta)
	},
}

// It has servers of its own, since it keeps them busy.
func TestJobs(t *testing.T) {
	t.Parallel()
	scenarios{"ALongReplayIsListedAndStopped": func(s *scene) {
		ctx, topic, began := s.Context(), s.topic(""), time.Now().Add(-time.Minute)
		var group client.Group
		var progress wire.Progress
		// The log grows until the call does only a small part of its replay, whatever the host's speed.
		for logged := 0; progress.Messages*3 >= logged; {
			var publishers errgroup.Group
			publishers.SetLimit(4)
			for goal := max(4*progress.Messages, 500); logged < goal; logged += model.MaxBatch {
				publishers.Go(func() error {
					_, err := topic.Send(ctx, make([]wire.Draft, model.MaxBatch)...)
					return err
				})
			}
			require.NoError(s, publishers.Wait())
			group = s.group(topic, "g", wire.GroupSettings{})
			progress = must(group.Replay(ctx, wire.Replay{From: began}))(s)
			if progress.Messages*3 >= logged {
				require.NoError(s, group.Delete(ctx))
			}
		}
		require.False(s, progress.Done)
		listed := func() *wire.Job {
			for _, job := range must(s.api.Jobs().Collect(ctx))(s) {
				if job.ID == progress.Job {
					return &job
				}
			}
			return nil
		}
		job := listed()
		require.NotNil(s, job)
		require.NoError(s, s.api.StopJob(ctx, job.ID))
		assert.Equal(s, "replay", job.Type)
		assert.Equal(s, wire.JobResource{Kind: "group", Topic: s.name, Name: "g"}, job.Resource)
		assert.GreaterOrEqual(s, job.Messages, progress.Messages)
		assert.Nil(s, listed())
		assert.True(s, client.IsNotFound(s.api.StopJob(ctx, job.ID)))
	}}.run(t)
}
