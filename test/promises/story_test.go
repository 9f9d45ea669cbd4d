package promises_test

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/promises/history"
)

// pushed returns the sends that were acknowledged on the topics that have endpoints, each message's once.
func (r *run) pushed() (sends []history.Event) {
	known := map[string]bool{}
	for _, e := range r.history().Events {
		topic := path.Base(e.Place)
		if e.Kind == history.Send && e.Outcome == history.OK && (topic == events.topic || topic == news.topic) && !known[e.ID] {
			known[e.ID], sends = true, append(sends, e)
		}
	}
	return sends
}

// traceRecent asks about a message whose pushes are likely to be under way.
func (w *worker) traceRecent() {
	if sends := w.pushed(); len(sends) > 0 {
		send := pick(w, sends[max(0, len(sends)-10):]...)
		account, topic, _ := strings.Cut(send.Place, "/")
		w.call(account, viaJSON, func(ctx context.Context, d door) {
			if story, err := w.trace(ctx, d.(jsonDoor).Topic(topic), send); err == nil {
				w.addStories(story)
			}
		})
	}
	w.sleep(8 * w.pace)
}

func (r *run) trace(ctx context.Context, topic client.Topic, send history.Event) (history.Story, error) {
	began := time.Now()
	told, err := topic.Trace(ctx, send.ID)
	story := history.Story{Span: r.clocks.since(began), ID: send.ID}
	if code := client.CodeOf(err); code == model.NotFound || code == model.InvalidArgument {
		return story, nil
	}
	story.At = r.said(send.Place, told.Deliveries...)
	return story, err
}

// said returns what a topic's deliveries say of its endpoints.
func (r *run) said(source string, deliveries ...wire.Delivery) map[string]history.Said {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := map[string]history.Said{}
	for _, d := range deliveries {
		said := history.Said{State: d.State}
		for _, attempt := range d.Attempts {
			if attempt.Error == "" {
				said.Accepted++
			} else if attempt.Status == http.StatusConflict {
				said.Refused++
			}
		}
		if place := path.Join(source, d.Subscription); r.seen.Places[place].Endpoint {
			at[place] = said
		}
	}
	return at
}

func (r *run) addStories(stories ...history.Story) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen.Stories = append(r.seen.Stories, stories...)
}

// publishAfterFaults gives every endpoint some messages whose stories nothing excuses.
func (r *run) publishAfterFaults() {
	r.mu.Lock()
	r.seen.FaultsEnded = time.Now()
	r.mu.Unlock()
	w := &worker{run: r, random: r.random}
	for _, to := range []resource{events, events, news} {
		w.send(rootAccount, w.pickDoor(to), to, []draft{{body: w.newBody()}})
	}
}

// traceAll asks about every message once all has come to rest. It asks again while an instance may
// still be about to write what it has recorded.
func (r *run) traceAll() {
	sends := r.pushed()
	stories, workers := make([]history.Story, len(sends)), make([]*worker, len(sends))
	for i := range workers {
		workers[i] = (&worker{run: r, random: r.random}).fork()
	}
	for began := time.Now(); ; time.Sleep(time.Second) {
		h := r.history()
		h.Stories = slices.DeleteFunc(slices.Clone(stories), func(s history.Story) bool { return !s.Final })
		violations := h.CheckStories()
		if len(h.Stories) == len(sends) && len(violations) == 0 || time.Since(began) > lostAfter+callTimeout/2 {
			break
		}
		_ = parallel.Each(len(sends), func(i int) error {
			if stories[i].Final && !slices.ContainsFunc(violations, func(v history.Violation) bool {
				return v.Check == history.WholeStory && v.Events[0].Message == sends[i].Message
			}) {
				return nil
			}
			account, topic, _ := strings.Cut(sends[i].Place, "/")
			workers[i].insist(account, func(ctx context.Context, c *client.Client) (err error) {
				stories[i], err = r.trace(ctx, c.Topic(topic), sends[i])
				return err
			})
			stories[i].Final = true
			return nil
		})
	}
	r.addStories(stories...)
	r.listDelivered()
}

// listDelivered also covers the messages whose sends failed, and yet took effect.
func (r *run) listDelivered() {
	w := &worker{run: r, random: r.random}
	for place, about := range r.history().Places {
		if !about.Endpoint {
			continue
		}
		account, topic, _ := strings.Cut(about.Source, "/")
		w.insist(account, func(ctx context.Context, c *client.Client) error {
			began := time.Now()
			listed, err := c.Topic(topic).Subscription(path.Base(place)).Deliveries(client.DeliveryOptions{State: wire.Delivered}).Collect(ctx)
			for _, d := range listed {
				r.addStories(history.Story{Span: r.clocks.since(began), ID: d.MessageID, At: r.said(about.Source, d), Listed: true})
			}
			return err
		})
	}
}
