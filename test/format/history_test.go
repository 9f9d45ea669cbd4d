package format_test

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	tracedTopic = "traced"
	// tracedMessages is enough for a record to be compressed on DynamoDB.
	tracedMessages = 80
	// tallyKind is the one kind of record that is not JSON, and so has no table.
	tallyKind = "history-tally"
)

var traced = model.Draft{ID: "own id", DeduplicationID: "order-1", Content: model.Content{Tag: "paid", OrderKey: "customer"}}

func (r *rig) writeHistory(h *held) {
	t, ctx := r.t, r.t.Context()
	put(r.PutTopic(ctx, root, tracedTopic, broker.Create, nil))(t)
	put(r.PutQueue(ctx, root, tracedTopic, broker.Create, func(*model.QueueSettings) {}))(t)
	for name, tags := range map[string]string{"copy": "", "picky": "other", "purged": "paid"} {
		put(r.PutSubscription(ctx, root, broker.SubscriptionPut{
			Topic: tracedTopic, Name: name, Defaults: model.WebhookSubscriptionDefaults(),
			Edit: func(s *model.SubscriptionSettings) {
				s.Type, s.Endpoint, s.Filter.Expression = model.QueueEndpoint, tracedTopic, tags
			},
		}))(t)
	}
	h.Traced = r.publish(tracedTopic, slices.Repeat([]model.Draft{{}}, tracedMessages)...)[0].ID
	for _, name := range []string{"copy", "purged"} {
		require.NoError(t, r.Pause(ctx, root, tracedTopic, name, true))
	}
	r.publish(tracedTopic, traced)
	require.NoError(t, r.Backlogs.Purge(ctx, root, model.SubscriptionRef(tracedTopic, "purged")))
}

func (r *rig) readHistory(h held) {
	t, ctx := r.t, r.t.Context()
	var failures []model.Attempt
	for page := (inspect.MessagePage{Limit: 7}); failures == nil || page.Cursor != ""; {
		some, next, err := r.Inspector.Attempts(ctx, root, "hooks", "failing", page)
		require.NoError(t, err)
		require.NotEmpty(t, some)
		failures, page.Cursor = append(failures, some...), next
	}
	assert.GreaterOrEqual(t, len(failures), 20, "as many as open a breaker")
	assert.Equal(t, []any{http.StatusBadGateway, 1}, []any{failures[19].Status, failures[19].Number})
	waiting := must(r.Inspector.Story(ctx, root, "hooks", failures[0].MessageID))(t)
	assert.Equal(t, history.Retrying, waiting.Deliveries[0].State)
	if h.Traced == "" {
		return
	}

	states := func(story *history.Story) (words []string) {
		for _, d := range story.Deliveries {
			words = append(words, d.Subscription, string(d.State))
		}
		return words
	}
	assert.Equal(t, strings.Fields("copy delivered picky filtered purged filtered"), states(must(r.Inspector.Story(ctx, root, tracedTopic, h.Traced))(t)))
	story := must(r.Inspector.Story(ctx, root, tracedTopic, traced.ID))(t)
	assert.Equal(t, strings.Fields("copy waiting picky filtered purged discarded"), states(story))
	assert.Equal(t, lane.Discarded, story.Deliveries[2].Moves[0].Fate)
	for _, query := range []history.MessageQuery{{Tag: traced.Tag}, {SenderID: traced.DeduplicationID}} {
		listed, _, err := r.Inspector.Published(ctx, root, tracedTopic, query)
		require.NoError(t, err)
		assert.Equal(t, []history.Summary{{ID: traced.ID, Sent: epoch, Due: epoch, Tag: traced.Tag, DeduplicationID: traced.DeduplicationID}}, listed)
	}
	counts := must(r.Inspector.PushCounts(ctx, root, model.TopicRef(tracedTopic), history.Period{Step: time.Hour, Steps: 1}))(t)
	assert.Equal(t, int64(tracedMessages), counts[0].Delivered)
}
