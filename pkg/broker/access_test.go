package broker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestAccountSeesOnlyItsOwnResources(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(text("private"))
		receipt := w.take(jobs)[0].Receipt
		other := w.key("other", model.Admin, "999", "")

		_, err := w.Queue(w.ctx, other, "jobs")
		requireCode(t, model.QueueNotFound, err)
		_, created, err := w.PutQueue(w.ctx, other, "jobs", broker.Create, nil)
		require.NoError(t, err)
		require.True(t, created)
		results, err := w.Ack(w.ctx, other, jobs, []string{receipt})
		require.NoError(t, err)
		requireCode(t, model.InvalidReceipt, results[0].Err)
	})
}

func TestPrefixCannotBeLeftThroughAnotherResource(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.queue("failed", nil)
		w.queue("news-jobs", toFailed)
		w.subscribe("copy", queueEndpoint("failed"))
		who, copySub := w.key("scoped", model.Admin, "", "news"), model.SubscriptionRef("news", "copy")

		_, _, subscribe := w.PutSubscription(w.ctx, who, subscriptionTo("mine", queueEndpoint("failed")))
		_, _, deadLetter := w.PutQueue(w.ctx, who, "news-2", broker.Upsert, toFailed)
		_, redriveQueue := w.Backlogs.Redrive(w.ctx, who, model.QueueRef("news-jobs"))
		_, redrive := w.Backlogs.Redrive(w.ctx, who, copySub)
		_, replay := w.Backlogs.Replay(w.ctx, who, copySub, backlog.Range{From: model.Earliest})
		_, key := w.Keys.Put(w.ctx, who, model.Caller{KeyID: "wider", Role: model.Admin})
		for _, err := range []error{subscribe, deadLetter, redriveQueue, redrive, replay, key} {
			requireCode(t, model.Forbidden, err)
		}

		for prefix, want := range map[string]int{"": 1, "n": 1, "news-j": 1, "f": 0} {
			queues, _, err := w.Queues(w.ctx, who, broker.Page{Prefix: prefix})
			require.NoError(t, err)
			assert.Len(t, queues, want, prefix)
		}
	})
}

func TestKeys(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		made, err := w.Keys.Put(w.ctx, root, model.Caller{KeyID: "a", Role: model.Producer})
		require.NoError(t, err)
		who, err := w.Keys.Authenticate(w.ctx, "a", made.Secret)
		require.NoError(t, err)
		assert.Equal(t, model.Caller{KeyID: "a", Account: root.Account, Role: model.Producer, Serial: made.Serial}, who)
		_, err = w.Keys.Authenticate(w.ctx, "a", "")
		requireCode(t, model.Unauthenticated, err)

		changed, err := w.Keys.Put(w.ctx, root, model.Caller{KeyID: "a", Role: model.Consumer, Root: true})
		require.NoError(t, err)
		assert.Empty(t, changed.Secret, "a secret is shown once")
		assert.False(t, changed.Root)
		requireCode(t, model.Unauthenticated, w.Keys.Confirm(w.ctx, who))

		other := w.key("b", model.Admin, "999", "")
		w.key("c", model.Admin, "", "")
		_, err = w.Keys.Put(w.ctx, other, model.Caller{KeyID: "a", Role: model.Admin})
		requireCode(t, model.AlreadyExists, err)
		_, err = w.Keys.Put(w.ctx, other, model.Caller{KeyID: "d", Role: model.Admin, Account: root.Account})
		requireCode(t, model.Forbidden, err)
		requireCode(t, model.NotFound, w.Keys.Revoke(w.ctx, other, "a"))
		keys, next, err := w.Keys.List(w.ctx, other, broker.Page{Limit: 1})
		require.NoError(t, err)
		assert.Equal(t, []model.Key{{Caller: other, Created: keys[0].Created}}, keys)
		assert.Empty(t, next)

		require.NoError(t, w.Keys.Revoke(w.ctx, root, "a"))
		_, err = w.Keys.Authenticate(w.ctx, "a", made.Secret)
		requireCode(t, model.Unauthenticated, err)
	})
}
