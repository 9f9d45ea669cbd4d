package rocketmq_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/model"
)

// holding is a push consumer that has received one message, and a rival that wants it.
type holding struct {
	holder, rival *client
	stream        rmqpb.MessagingService_TelemetryClient
	held          *rmqpb.Message
}

func (w *world) hold() holding {
	h := holding{holder: w.client("holder"), rival: w.client("rival")}
	h.stream, _ = h.holder.start(rmqpb.ClientType_PUSH_CONSUMER)
	h.rival.send(message("work"))
	h.held = h.holder.receive(pushPoll("first"))[0]
	return h
}

func TestPushLeaseLivesAsLongAsItsClient(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		for range 20 {
			pass(29 * time.Second)
			require.Empty(t, h.rival.receive(poll()))
		}
		requireCode(t, rmqpb.Code_OK, h.holder.ack(h.held))
	})
}

func TestHeartbeatsAloneKeepALease(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		require.NoError(t, h.stream.CloseSend())
		pass(time.Second)
		for range 12 {
			requireCode(t, rmqpb.Code_OK, h.holder.probe("Heartbeat", topic))
			pass(10 * time.Second)
			require.Empty(t, h.rival.receive(poll()))
		}
		pass(31 * time.Second)
		assert.Equal(t, []int32{2}, attempts(h.rival.receive(poll())))
	})
}

func TestLeasesOfALostClientAreReleased(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		require.NoError(t, h.holder.Conn.Close())
		pass(4 * time.Second)
		require.Empty(t, h.rival.receive(poll()))
		pass(2 * time.Second)
		assert.Equal(t, []int32{2}, attempts(h.rival.receive(poll())))
	})
}

func TestTerminationReleasesLeasesAtNoCost(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		requireCode(t, rmqpb.Code_OK, h.holder.probe("NotifyClientTermination", topic))
		assert.Equal(t, []int32{1}, attempts(h.rival.receive(poll())))
		requireCode(t, rmqpb.Code_INVALID_RECEIPT_HANDLE, h.holder.ack(h.held))
	})
}

func TestShutdownEndsStreamsAndLeavesTimeToAcknowledge(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		h.rival.send(message("unfinished"))
		require.Len(t, h.holder.receive(pushPoll("second")), 1)
		w.door.Shutdown(t.Context())
		_, err := h.stream.Recv()
		assert.Equal(t, codes.Unavailable, status.Code(err))

		next := serve(t, w.Host, w.peer).client("holder")
		require.Empty(t, next.receive(poll()))
		requireCode(t, rmqpb.Code_OK, next.ack(h.held))
		pass(5 * time.Second)
		again := next.receive(poll())
		assert.Equal(t, []any{[]string{"unfinished"}, []int32{1}}, []any{bodies(again), attempts(again)})
	})
}

func TestBatchThatNeverArrivedComesAgain(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		require.Len(t, h.holder.receive(pushPoll("first")), 1, "the attempt id is repeated")

		require.NoError(t, h.stream.CloseSend())
		pass(time.Second)
		h.holder.start(rmqpb.ClientType_PUSH_CONSUMER)
		require.Empty(t, h.holder.receive(pushPoll("after the break")))
		pass(30 * time.Second)
		assert.Len(t, h.rival.receive(poll()), 1)
	})
}

func (c *client) change(m *rmqpb.Message, invisible time.Duration, suspend bool) *rmqpb.ChangeInvisibleDurationResponse {
	response, err := c.ChangeInvisibleDuration(c.t.Context(), &rmqpb.ChangeInvisibleDurationRequest{
		Topic: m.GetTopic(), Group: named(group), ReceiptHandle: m.GetSystemProperties().GetReceiptHandle(),
		InvisibleDuration: durationpb.New(invisible), Suspend: &suspend,
	})
	require.NoError(c.t, err)
	return response
}

func TestOnlyAPushConsumersFailureBacksOff(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		h := w.hold()
		for _, pause := range model.ConsumerBackoffs[:4] {
			requireCode(t, rmqpb.Code_OK, h.holder.change(h.held, time.Millisecond, false).GetStatus())
			pass(pause - time.Millisecond)
			require.Empty(t, h.holder.receive(pushPoll("")))
			pass(time.Millisecond)
			h.held = h.holder.receive(pushPoll(""))[0]
		}
		h.holder.change(h.held, 0, true)
		simple := h.rival.receive(poll())
		require.Equal(t, []int32{5}, attempts(simple), "a suspension spends no attempt")
		h.rival.change(simple[0], 0, false)
		assert.Equal(t, []int32{6}, attempts(h.rival.receive(poll())))

		refused := h.rival.change(simple[0], 13*time.Hour, false)
		requireCode(t, rmqpb.Code_ILLEGAL_INVISIBLE_TIME, refused.GetStatus())
		assert.Equal(t, simple[0].GetSystemProperties().GetReceiptHandle(), refused.GetReceiptHandle())
	})
}

func TestOnlyAFIFOConsumerGetsARunOfOneMessageGroup(t *testing.T) {
	for name, c := range map[string]struct {
		fifo    bool
		headers map[string]string
		want    int
	}{
		"parallel": {false, speaking("JAVA"), 1}, "fifo in Java": {true, speaking("JAVA"), 3}, "fifo in Python": {true, speaking("PYTHON"), 3},
		// Go's consumer starts the next message of a batch while a failed one waits for its retry.
		"fifo in Go": {true, speaking("GO"), 1}, "fifo in Node": {true, node, 1}, "fifo in an unknown client": {true, speaking("RUST"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				w.group(topic, model.NormalTopic, func(s *model.GroupSettings) { s.FIFO = c.fifo })
				consumer := w.dial(rocketmqtest.Identity{Headers: c.headers})
				_, answer := consumer.start(rmqpb.ClientType_PUSH_CONSUMER)
				assert.Equal(t, c.fifo, answer.GetSettings().GetSubscription().GetFifo())
				consumer.send(message("0", keyed), message("1", keyed), message("2", keyed))
				assert.Len(t, consumer.receive(pushPoll("")), c.want)
			})
		})
	}
}
