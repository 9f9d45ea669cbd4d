package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestALogIsReadInPagesFromATimeAndThroughAFilter(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(func(*model.TopicSettings) {})
		w.publish(with(text("too early"), func(d *model.Draft) { d.Tag = "a" }))
		w.pass(time.Minute)
		from := w.now().Add(-time.Second)
		drafts, _ := numbered(10, func(i int, d *model.Draft) { d.Tag = []string{"a", "b", "b"}[i%3] })
		w.publish(drafts...)

		var read []string
		for page, more := (inspect.MessagePage{Limit: 2}), true; more; more = page.Cursor != "" {
			messages, next, err := w.Inspector.Log(w.ctx, root, "news", from, model.Filter{Expression: "a"}, page)
			require.NoError(t, err)
			for _, m := range messages {
				read = append(read, string(m.Body))
			}
			page.Cursor = next
		}
		assert.Equal(t, []string{"0", "3", "6", "9"}, read)

		_, _, err := w.Inspector.Log(w.ctx, root, "news", from, model.Filter{}, inspect.MessagePage{Cursor: "0.!"})
		assert.Equal(t, model.InvalidArgument, model.CodeOf(err))
	})
}
