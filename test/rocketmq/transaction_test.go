package rocketmq_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

func TestAnotherBinaryEndsTheTransactionsOfOneThatWasKilled(t *testing.T) {
	t.Parallel()
	ctx, tables := t.Context(), target.On(dynamotest.New(t))
	start := func() (*target.Target, *rocketmqtest.Client) {
		tg := target.StartOnDynamoDB(t, tables, listenOn("127.0.0.1:0"))
		c, err := rocketmqtest.Dial(tg.Fact("rocketmq"), rocketmqtest.Identity{KeyID: tg.KeyID, Secret: tg.Secret})
		require.NoError(t, err)
		t.Cleanup(func() { _ = c.Conn.Close() })
		return tg, c
	}
	first, sender := start()
	second, heir := start()
	ids := map[string]string{}
	for _, body := range []string{"committed", "rolled back", "orphan"} {
		id, err := sender.Prepare(ctx, rocketmqtest.Message("orders", []byte(body)))
		require.NoError(t, err)
		ids[body] = id
	}
	first.Kill()

	topic := second.Client().Topic("orders")
	_, err := topic.Group("billing").Create(ctx, wire.GroupSettings{})
	require.NoError(t, err)
	end := func(id string, resolution rmqpb.TransactionResolution) {
		status, err := heir.End(ctx, "orders", id, resolution)
		require.NoError(t, err)
		require.Equal(t, rmqpb.Code_OK, status.GetCode(), status.GetMessage())
	}
	end(ids["committed"], rmqpb.TransactionResolution_COMMIT)
	end(ids["rolled back"], rmqpb.TransactionResolution_ROLLBACK)
	checks, err := heir.Checks(ctx, "orders")
	require.NoError(t, err)
	select {
	case check := <-checks:
		assert.Equal(t, "orphan", string(check.GetMessage().GetBody()))
		end(check.GetTransactionId(), rmqpb.TransactionResolution_COMMIT)
	case <-time.After(suiteTimeout):
		require.FailNow(t, "the orphan was never checked")
	}

	messages, err := topic.Group("billing").Messages(client.BrowseOptions{}).Collect(ctx)
	require.NoError(t, err)
	require.Len(t, messages, 2)
	assert.Equal(t, []string{"committed", "orphan"}, []string{messages[0].Text(), messages[1].Text()})
	open, err := topic.Transactions(client.BrowseOptions{}).Collect(ctx)
	require.NoError(t, err)
	assert.Empty(t, open)
}
