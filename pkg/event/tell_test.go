package event_test

import (
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/event"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/pkg/wire"
)

var endpoints = flag.Int("endpoints", 300, "how many endpoints fail at once")

func TestManyEndpointsFailingAtOnceMakeFewMailsThatNameThemAll(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.answersWith(func(out http.ResponseWriter, _, _ string) {
			out.Header().Set("Retry-After", "600")
			out.WriteHeader(http.StatusServiceUnavailable)
		})
		var all []string
		for i := range *endpoints {
			ref := model.SubscriptionRef(numbered("customer-", i), "hook")
			w.subscribe(ref, nil)
			all = append(all, ref.Path())
		}
		for i := range *endpoints {
			w.publish(numbered("customer-", i), "m")
		}
		named := func(wait time.Duration, kind model.EventType) (names []string) {
			mails := w.mailAfter(wait)
			for _, mail := range mails {
				assert.Equal(t, string(kind), mail.Tag)
				pattern := `(?m)^(?:The )?subscription (customer-\d+/hook)`
				for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(mail.Text, -1) {
					names = append(names, match[1])
				}
			}
			t.Logf("%d incidents of %s made %d mails", len(names), kind, len(mails))
			assert.LessOrEqual(t, len(mails), event.Singles+1+*endpoints/900)
			return names
		}
		assert.ElementsMatch(t, all, named(8*time.Minute, model.SubscriptionFailing))
		w.answers(http.StatusOK)
		assert.ElementsMatch(t, all, named(20*time.Minute, model.SubscriptionRecovered))
		assert.Len(t, w.recent(root), 2**endpoints)
	})
}

func TestASteadyTrickleOfIncidentsSlowsToADigestEveryQuarterHour(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const minutes = 120
		for i := range minutes {
			name := numbered("q", i)
			w.queue(name, func(s *model.QueueSettings) { s.MaxReceiveCount = 1 })
			w.send(name, "m")
			w.drain(model.QueueRef(name), false)
			time.Sleep(time.Minute)
		}
		mails, told := w.mailAfter(20*time.Minute), 0
		for _, mail := range mails {
			told += len(regexp.MustCompile(`(?m)^(The )?queue q`).FindAllString(mail.Text, -1))
		}
		assert.Equal(t, minutes, told)
		assert.LessOrEqual(t, len(mails), event.Singles+4+minutes/15)
	})
}

// Each write of the watcher fails in turn, applied or not, and its instances are then replaced.
func TestAnIncidentIsToldOnceWhereverItsWorkerFails(t *testing.T) {
	t.Parallel()
	const queues = event.Singles + 2
	for try, reached := int64(0), true; reached; try++ {
		failing := try/2 + 1
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, embeddedtest.New(t), 1)
			for i := range queues {
				w.queue(numbered("q", i), nil)
				w.send(numbered("q", i), "m")
			}
			w.store.applied = try%2 == 0
			w.store.failAt.Store(failing)
			for range 6 {
				time.Sleep(5*time.Minute + time.Second)
				w.restart()
			}
			reached = w.store.failAt.Load() <= 0
			var text string
			for _, mail := range w.mailAfter(0) {
				text += mail.Text
			}
			for i := range queues {
				assert.Len(t, regexp.MustCompile(fmt.Sprintf(`(?m)^(The )?queue q%04d`, i)).FindAllString(text, -1), 1, "write %d: %s", failing, text)
			}
			assert.Len(t, w.recent(root), queues, "write %d", failing)
		})
	}
}

func TestAnEventsBodyIsTheDocumentOfTheAPIAndItsTextIsInert(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		reader := model.GroupRef(model.EventsTopic, "reader")
		w.drain(reader, true)
		w.subscribe(hook, func(s *model.SubscriptionSettings) { s.Endpoint = "http://user:hunter2@hook.test/in?token=hunter2" })
		w.answersWith(func(out http.ResponseWriter, _, _ string) {
			conn, _, _ := http.NewResponseController(out).Hijack()
			_, _ = conn.Write([]byte("<!channel>,@here,[a](b)\r\n\r\n"))
			_ = conn.Close()
		})
		w.publish("shop", "m")
		time.Sleep(7 * time.Minute)
		bodies := w.drain(reader, true)
		require.Len(t, bodies, 1)
		got := decode[wire.Event](t, bodies[0])
		assert.Equal(t, translate.Event(w.recent(root)[0]), got)
		assert.Equal(t, wire.Resource{Kind: "subscription", Topic: "shop", Name: "hook"}, got.Resource)
		assert.Contains(t, got.Text, "‹!channel›,＠here,[a] (b)")
		assert.NotContains(t, bodies[0]+w.logs.String(), "hunter2")
	})
}

func TestOnlyKurirPublishesEventsAndEachAccountHasItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		other, prefixed := model.Caller{Account: "other", Role: model.Admin}, model.Caller{Account: root.Account, Role: model.Admin, Prefix: "k"}
		_, err := w.Publish(w.ctx, root, model.EventsTopic, drafts(many(1)), broker.AllOrNone)
		assert.Equal(t, model.Forbidden, model.CodeOf(err))
		_, _, err = w.Subscriptions(w.ctx, prefixed, model.EventsTopic, broker.Page{})
		assert.Equal(t, model.Forbidden, model.CodeOf(err))
		_, err = w.Topic(w.ctx, other, model.EventsTopic)
		require.NoError(t, err)
		for who, listed := range map[model.Caller]int{root: 1, prefixed: 0, other: 0} {
			topics, _, err := w.Topics(w.ctx, who, broker.Page{})
			require.NoError(t, err)
			assert.Len(t, topics, listed, who)
		}

		_, _, err = w.PutQueue(w.ctx, other, "theirs", broker.Create, nil)
		require.NoError(t, err)
		_, err = w.Send(w.ctx, other, "theirs", drafts(many(1)), broker.AllOrNone)
		require.NoError(t, err)
		for _, name := range []string{"jobs", "kept"} {
			w.queue(name, nil)
			w.send(name, "m")
		}
		assert.ElementsMatch(t, []string{"backlog.old jobs", "backlog.old kept"}, w.toldAfter(20*time.Minute))
		for who, name := range map[model.Caller]string{prefixed: "kept", other: "theirs"} {
			events := w.recent(who)
			require.Len(t, events, 1, "listed although nobody has subscribed")
			assert.Equal(t, name, events[0].Resource.Name)
		}
	})
}
