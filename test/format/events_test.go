package format_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/event"
	"github.com/kurir-mq/kurir/pkg/model"
)

// lossy queues of the watched account have each lost a message. Two of their events wait for a digest.
const lossy = event.Singles + 2

var (
	watched     = model.Caller{Account: "watched", Role: model.Admin}
	eventReader = model.GroupRef(model.EventsTopic, "reader")
	customer    = model.Caller{KeyID: "customer", Account: "other", Role: model.Subscriber, Topic: "hooks", ExpiresAt: epoch.Add(model.Day).UTC()}
)

func (r *rig) writeEvents(h *held) {
	t, ctx := r.t, r.t.Context()
	must(r.EnsureTopic(ctx, model.Caller{Account: customer.Account, Role: model.Admin}, customer.Topic, model.NormalTopic))(t)
	h.Subscriber = must(r.Keys.Put(ctx, root, customer))(t).KeyID
	present := r.elapsed.Swap(int64(-10 * time.Minute))
	put(r.Groups.Put(ctx, watched, eventReader.Topic, eventReader.Name, broker.Create, nil))(t)
	for i := range lossy {
		name := fmt.Sprint("lossy", i)
		put(r.PutQueue(ctx, watched, name, broker.Create, func(s *model.QueueSettings) { s.Retention = time.Minute }))(t)
		must(r.Broker.Send(ctx, watched, name, []model.Draft{{}}, broker.AllOrNone))(t)
	}
	r.elapsed.Store(present)
	must(r.Events.Work(ctx, new(agenda.Turn)))(t)
}

// readEvents returns what lets the digest come due, which is done last since it moves the clock.
func (r *rig) readEvents(h held) (finish func()) {
	if h.Subscriber == "" {
		return func() {}
	}
	t, ctx := r.t, r.t.Context()
	// Where a fixture lacks the key's topic, the key has none.
	who, want := must(r.Keys.Get(ctx, root, h.Subscriber))(t).Caller, customer
	want.Serial, want.Topic = who.Serial, ""
	if topic, err := r.Topic(ctx, customer, customer.Topic); !model.IsMissing(err) {
		require.NoError(t, err)
		want.Topic, want.TopicID = topic.Name, topic.ID
		assert.Equal(t, want, must(r.Keys.Authenticate(ctx, h.Subscriber, keySecret))(t))
	}
	assert.Equal(t, want, who)
	events, _, err := r.Events.Recent(ctx, watched, broker.Page{})
	require.NoError(t, err)
	require.Len(t, events, lossy)
	assert.Equal(t, []any{model.BacklogExpired, int64(1)}, []any{events[0].Type, events[0].Count})
	standing := must(r.Inspector.Standing(ctx, watched, events[0].Resource))(t)
	assert.Equal(t, []any{[]inspect.Trouble{inspect.MessagesExpired}, int64(0)}, []any{standing.Troubles, standing.NewlyExpired})
	must(r.Events.Work(ctx, new(agenda.Turn)))(t)
	return func() {
		r.elapsed.Add(int64(2 * time.Minute))
		must(r.Events.Work(ctx, new(agenda.Turn)))(t)
		assert.Len(t, toldResources(t, r), lossy)
	}
}

func toldResources(t *testing.T, r *rig) (refs []model.Ref) {
	told, _, err := r.Inspector.Browse(t.Context(), watched, eventReader, inspect.MessagePage{})
	require.NoError(t, err)
	for _, message := range told {
		var e model.Event
		require.NoError(t, json.Unmarshal(message.Body, &e))
		if e.Resources == nil {
			e.Resources = []model.Ref{e.Resource}
		}
		refs = append(refs, e.Resources...)
	}
	return refs
}
