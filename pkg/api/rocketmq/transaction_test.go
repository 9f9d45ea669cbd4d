package rocketmq_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	commit   = rmqpb.TransactionResolution_COMMIT
	rollback = rmqpb.TransactionResolution_ROLLBACK
)

func (c *client) prepare(body string, edits ...func(*system)) string {
	id, err := c.Prepare(c.t.Context(), message(body, edits...))
	require.NoError(c.t, err)
	return id
}

func (c *client) end(id string, resolution rmqpb.TransactionResolution) *rmqpb.Status {
	status, err := c.End(c.t.Context(), topic, id, resolution)
	require.NoError(c.t, err)
	return status
}

func (c *client) produce() <-chan *rmqpb.RecoverOrphanedTransactionCommand {
	checks, err := c.Checks(c.t.Context(), topic)
	require.NoError(c.t, err)
	return checks
}

func (w *world) transactions() []model.Delivery {
	open, _, err := w.Broker.Inspector.Transactions(w.t.Context(), root, model.TopicRef(topic), inspect.MessagePage{})
	require.NoError(w.t, err)
	return open
}

func TestATransactionEndsOnceAndOneWay(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c := w.client("c")
		kept, dropped := c.prepare("kept"), c.prepare("dropped")
		requireCode(t, rmqpb.Code_OK, c.end(kept, rmqpb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED))
		pass(time.Hour)
		assert.Empty(t, c.receive(poll()))
		assert.Len(t, w.transactions(), 2)
		for range 2 {
			requireCode(t, rmqpb.Code_OK, c.end(kept, commit))
			requireCode(t, rmqpb.Code_OK, c.end(dropped, rollback))
			requireCode(t, rmqpb.Code_INVALID_TRANSACTION_ID, c.end(kept, rollback))
			requireCode(t, rmqpb.Code_INVALID_TRANSACTION_ID, c.end(dropped, commit))
		}
		requireCode(t, rmqpb.Code_INVALID_TRANSACTION_ID, c.end("", commit))
		got := c.receive(poll())
		assert.Equal(t, []string{"kept"}, bodies(got))
		assert.WithinDuration(t, time.Now(), got[0].GetSystemProperties().GetStoreTimestamp().AsTime(), time.Second)
		assert.Empty(t, w.transactions())
	})
}

func TestAnOrphanIsPutToAProducerThatMaySendToItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		barred := w.dial(w.key(model.Caller{KeyID: "reader", Role: model.Consumer})).produce()
		w.client("gone").prepare("orphan", func(s *system) { s.OrphanedTransactionRecoveryDuration = durationpb.New(2 * time.Minute) })
		heir := w.dial(rocketmqtest.Identity{ClientID: "heir"})
		checks := heir.produce()
		pass(119 * time.Second)
		assert.Empty(t, checks)
		pass(65 * time.Second)
		require.Len(t, checks, 1)
		assert.Equal(t, "orphan", string((<-checks).GetMessage().GetBody()))
		pass(2 * time.Minute)
		require.Len(t, checks, 1, "one that is not answered is asked again")
		requireCode(t, rmqpb.Code_OK, heir.end((<-checks).GetTransactionId(), commit))
		assert.Equal(t, []string{"orphan"}, bodies(heir.receive(poll())))
		pass(time.Hour)
		assert.Empty(t, checks)
		assert.Empty(t, barred)
	})
}

func TestAnOrphanThatNobodyEndsIsADeadLetterWhichCanStillBeCommitted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c := w.client("c")
		c.prepare("orphan")
		pass(model.MaxTransaction - time.Minute)
		require.Nil(t, w.transactions()[0].Origin)
		pass(3 * time.Minute)
		dead := w.transactions()[0]
		require.NotNil(t, dead.Origin)
		assert.Contains(t, dead.Origin.Reason, "neither committed nor rolled back")
		events, _, err := w.Broker.Events.Recent(t.Context(), root, broker.Page{})
		require.NoError(t, err)
		require.Len(t, events, 1)
		assert.Equal(t, []any{model.DeadLettersAdded, model.TopicRef(topic)}, []any{events[0].Type, events[0].Resource})
		assert.Empty(t, c.receive(poll()))
		requireCode(t, rmqpb.Code_OK, c.end(dead.Receipt, commit))
		assert.Equal(t, []string{"orphan"}, bodies(c.receive(poll())))
	})
}

func TestADelayBeyondAWeekIsHeldAndCanBeRecalled(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c, due := w.client("c"), time.Now().Add(8*model.Day)
		late := func(s *system) { s.DeliveryTimestamp = timestamppb.New(due) }
		sent, err := c.SendMessage(t.Context(), &rmqpb.SendMessageRequest{Messages: []*rmqpb.Message{message("kept", late), message("recalled", late)}})
		require.NoError(t, err)
		recalled, err := c.RecallMessage(t.Context(), &rmqpb.RecallMessageRequest{Topic: named(topic), RecallHandle: sent.GetEntries()[1].GetRecallHandle()})
		require.NoError(t, err)
		requireCode(t, rmqpb.Code_OK, recalled.GetStatus())
		c.Conn.Close()
		pass(8 * model.Day)
		got := w.client("c").receive(poll())
		require.Equal(t, []string{"kept"}, bodies(got))
		assert.True(t, due.Equal(got[0].GetSystemProperties().GetDeliveryTimestamp().AsTime()))
	})
}
