package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestAReceiveLeasesNothingWhileUnansweredMessagesFillTheRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, who, queue := brokertest.New(t), brokertest.Root, model.QueueRef("q")
		_, _, err := b.PutQueue(t.Context(), who, queue.Name, broker.Create, func(s *model.QueueSettings) { s.MaxBytes = model.MaxBodyLimit })
		require.NoError(t, err)
		_, err = b.Send(t.Context(), who, queue.Name, []model.Draft{{Content: model.Content{Body: make([]byte, model.MaxBodyLimit)}}}, broker.AllOrNone)
		require.NoError(t, err)

		slow, answered := b.Answering(t.Context())
		for range 32 {
			_, err = b.Inspector.Peek(slow, who, queue, 1)
			require.NoError(t, err)
		}
		next, _ := b.Answering(t.Context())
		_, err = b.Receive(next, who, queue, broker.ReceiveOptions{})
		require.Equal(t, model.Busy, model.CodeOf(err))

		time.AfterFunc(10*time.Second, answered)
		got, err := b.Receive(next, who, queue, broker.ReceiveOptions{Wait: 20 * time.Second})
		require.NoError(t, err)
		require.Len(t, got, 1)
		assert.Equal(t, 1, got[0].Attempts)
	})
}
