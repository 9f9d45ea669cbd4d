package broker_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

func FuzzCursor(f *testing.F) {
	b, who, queue := brokertest.New(f), brokertest.Root, model.QueueRef("q")
	_, _, err := b.PutQueue(f.Context(), who, queue.Name, broker.Create, func(*model.QueueSettings) {})
	require.NoError(f, err)
	_, err = b.Send(f.Context(), who, queue.Name, []model.Draft{{}, {}, {Content: model.Content{OrderKey: "k"}}}, broker.AllOrNone)
	require.NoError(f, err)
	_, next, err := b.Inspector.Browse(f.Context(), who, queue, inspect.MessagePage{Limit: 1})
	require.NoError(f, err)
	for _, seed := range []string{next, "-1", "1.", "0.!", "\x00\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		allowed := []model.Code{"", model.InvalidArgument}
		_, _, err := b.Inspector.Browse(t.Context(), who, queue, inspect.MessagePage{Cursor: cursor})
		assert.Contains(t, allowed, model.CodeOf(err))
		_, _, err = b.Queues(t.Context(), who, broker.Page{After: cursor, Limit: 1})
		assert.Contains(t, allowed, model.CodeOf(err))
	})
}
