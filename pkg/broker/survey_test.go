package broker_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

var everyKind = []model.Kind{model.SubscriptionKind, model.GroupKind, model.QueueKind, model.TopicKind}

// surveyAll follows the cursors to the end.
func (w *world) surveyAll(who model.Caller, query inspect.Query) (refs []model.Ref, pages int) {
	for ; pages == 0 || query.Cursor != ""; pages++ {
		standings, next, err := w.Inspector.List(w.ctx, who, query)
		require.NoError(w.t, err)
		for _, s := range standings {
			refs = append(refs, s.Ref)
		}
		query.Cursor = next
	}
	return refs, pages
}

func TestSurveyVisitsEachResourceOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.topic(nil)
		w.group("team", nil)
		w.subscribe("a", queueEndpoint("jobs"))
		w.subscribe("b", "http://user:hunter2@127.0.0.1:1/Billing")
		a, b := model.SubscriptionRef("news", "a"), model.SubscriptionRef("news", "b")

		for limit, wantPages := range map[int]int{0: 1, 1: 5, 2: 3, 5: 1} {
			refs, pages := w.surveyAll(root, inspect.Query{Kinds: everyKind, Limit: limit})
			assert.Equal(t, []model.Ref{a, b, team, jobs, model.TopicRef("news")}, refs)
			assert.Equal(t, wantPages, pages, "limit %d", limit)
		}
		refs, _ := w.surveyAll(root, inspect.Query{Kinds: everyKind, Search: " billING"})
		assert.Equal(t, []model.Ref{b}, refs)
		refs, _ = w.surveyAll(root, inspect.Query{Kinds: everyKind, Search: "hunter"})
		assert.Empty(t, refs, "a search must not reveal a password")

		narrow := w.key("narrow", model.Consumer, "", "jo")
		refs, _ = w.surveyAll(narrow, inspect.Query{Kinds: everyKind})
		assert.Equal(t, []model.Ref{jobs}, refs)
		_, _, err := w.Inspector.List(w.ctx, narrow, inspect.Query{Kinds: everyKind, Cursor: "subscription/news/"})
		requireCode(t, model.Forbidden, err)
		_, _, err = w.Inspector.List(w.ctx, root, inspect.Query{Kinds: everyKind, Cursor: "nonsense"})
		requireCode(t, model.InvalidArgument, err)
	})
}

func TestSurveyOfASharedStoreStopsEarlyAndResumes(t *testing.T) {
	simulatePair(t, func(t *testing.T, w, _ *world) {
		var want []model.Ref
		for i := range 210 {
			name := fmt.Sprintf("n%03d", i)
			w.queue(name, nil)
			_, _, err := w.PutTopic(w.ctx, root, name, broker.Create, nil)
			require.NoError(t, err)
			want = append(want, model.QueueRef(name))
		}
		_, _, err := w.Groups.Put(w.ctx, root, "n209", "last", broker.Create, nil)
		require.NoError(t, err)

		refs, pages := w.surveyAll(root, inspect.Query{Kinds: []model.Kind{model.QueueKind}})
		assert.Equal(t, want, refs)
		assert.Equal(t, 2, pages)
		refs, pages = w.surveyAll(root, inspect.Query{Kinds: []model.Kind{model.GroupKind}})
		assert.Equal(t, []model.Ref{model.GroupRef("n209", "last")}, refs)
		assert.Equal(t, 3, pages)
	})
}

type slowCounts struct{ store.Store }

func (s slowCounts) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	time.Sleep(2 * time.Second)
	return s.Store.Count(ctx, now, lane)
}

func TestSurveyStopsWhenCountingIsSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, &hookedStore{Store: slowCounts{embeddedtest.New(t)}})
		var want []model.Ref
		for i := range 40 {
			want = append(want, model.QueueRef(fmt.Sprintf("q%02d", i)))
			w.queue(want[i].Name, nil)
		}
		refs, pages := w.surveyAll(root, inspect.Query{Kinds: everyKind})
		assert.Equal(t, want, refs)
		assert.Equal(t, 2, pages)
	})
}

func TestStandingNamesTrouble(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		troubles := func(ref model.Ref) []inspect.Trouble {
			s, err := w.Inspector.Standing(w.ctx, root, ref)
			require.NoError(t, err)
			return s.Troubles
		}
		w.queue("jobs", nil)
		w.send(delayed("later", time.Hour))
		time.Sleep(2 * inspect.OldBacklogAge)
		assert.Empty(t, troubles(jobs), "what is not due is not late")
		time.Sleep(time.Hour)
		assert.Equal(t, []inspect.Trouble{inspect.OldBacklog}, troubles(jobs))

		w.topic(nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		sub := model.SubscriptionRef("news", "copy")
		require.NoError(t, w.DeleteQueue(w.ctx, root, "jobs"))
		assert.Equal(t, []inspect.Trouble{inspect.QueueMissing}, troubles(sub))
		w.publish(text("lost its queue"))
		time.Sleep(time.Second)
		assert.Equal(t, []inspect.Trouble{inspect.PushesFailing}, troubles(sub))
		time.Sleep(2 * model.Day)
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", true))
		assert.Equal(t, []inspect.Trouble{inspect.HasDeadLetters, inspect.QueueMissing, inspect.Paused}, troubles(sub))
	})
}

func TestSurveyFindsABusySubscriptionPastItsFirstPage(t *testing.T) {
	simulatePair(t, func(t *testing.T, w, _ *world) {
		w.topic(nil)
		w.queue("jobs", nil)
		w.subscribe("a-well", queueEndpoint("jobs"))
		w.subscribe("b-well", queueEndpoint("jobs"))
		w.subscribe("failing", queueEndpoint("missing"))
		w.publish(text("a"))
		time.Sleep(10 * time.Second)

		query := inspect.Query{Kinds: []model.Kind{model.SubscriptionKind}, Limit: 1, WithBusy: true}
		standings, _, err := w.Inspector.List(w.ctx, root, query)
		require.NoError(t, err)
		require.Len(t, standings, 2)
		assert.Equal(t, "failing", standings[1].Ref.Name)
		assert.Contains(t, standings[1].Troubles, inspect.PushesFailing)
	})
}

func TestSearchFindsOnlyWhatTheCallerMayRead(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.subscribe("hook", "https://example.com/token")
		for who, want := range map[model.Caller]int{root: 1, w.key("p", model.Producer, "", ""): 0} {
			standings, _, err := w.Inspector.List(w.ctx, who, inspect.Query{Kinds: []model.Kind{model.SubscriptionKind}, Search: "token"})
			require.NoError(t, err)
			assert.Len(t, standings, want)
		}
	})
}
