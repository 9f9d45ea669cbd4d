package server

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// surveyTimeout is half of Prometheus's default scrape timeout.
const surveyTimeout = 5 * time.Second

var (
	backlogMessages = prometheus.NewDesc("kurir_backlog_messages", "Messages held, where there are any.",
		[]string{"account", "kind", "topic", "name", "state"}, nil)
	backlogAge = prometheus.NewDesc("kurir_backlog_oldest_seconds", "Age of the oldest message held, dead letters aside.",
		[]string{"account", "kind", "topic", "name"}, nil)
)

// backlogs counts each queue, subscription and group when it is scraped. Empty ones have no series,
// so that ten thousand idle subscriptions cost Prometheus nothing.
type backlogs struct{ *app.App }

func (backlogs) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- backlogMessages
	descriptions <- backlogAge
}

func (b backlogs) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), surveyTimeout)
	defer cancel()
	seen := map[string]bool{}
	surveyOnce := func(account string) error {
		if seen[account] {
			return nil
		}
		seen[account] = true
		return survey{b.Broker, model.Caller{Account: account, Role: model.Admin}, out}.account(ctx)
	}
	err := surveyOnce(b.Account)
	if err == nil {
		root := model.Caller{Account: b.Account, Role: model.Admin, Root: true}
		err = each(ctx, root, b.Broker.Keys.List, func(key model.Key) error { return surveyOnce(key.Account) })
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(backlogMessages, err)
	}
}

type survey struct {
	*broker.Broker
	who model.Caller
	out chan<- prometheus.Metric
}

func (s survey) account(ctx context.Context) error {
	err := each(ctx, s.who, s.Queues, func(queue *model.Queue) error { return s.count(ctx, model.QueueRef(queue.Name)) })
	if err != nil {
		return err
	}
	return each(ctx, s.who, s.Topics, func(topic *model.Topic) error { return s.topic(ctx, topic.Name) })
}

// topic needs no paging: a page holds more than a topic may have.
func (s survey) topic(ctx context.Context, name string) error {
	subscriptions, _, err := s.Subscriptions(ctx, s.who, name, broker.Page{})
	if err != nil {
		return err
	}
	groups, _, err := s.Groups(ctx, s.who, name, broker.Page{})
	if err != nil {
		return err
	}
	var refs []model.Ref
	for _, subscription := range subscriptions {
		refs = append(refs, model.SubscriptionRef(name, subscription.Name))
	}
	for _, group := range groups {
		refs = append(refs, model.GroupRef(name, group.Name))
	}
	for _, ref := range refs {
		if err := s.count(ctx, ref); !deleted(err) && err != nil {
			return err
		}
	}
	return nil
}

func (s survey) count(ctx context.Context, ref model.Ref) error {
	live, err := s.Count(ctx, s.who, ref)
	if err != nil {
		return err
	}
	dead, err := s.Count(ctx, s.who, ref.DeadLetters())
	if err != nil {
		return err
	}
	if live.Total()+dead.Total() == 0 {
		return nil
	}
	states := map[string]int64{"active": live.Active, "inactive": live.Inactive, "delayed": live.Delayed, "dead": dead.Total()}
	for state, n := range states {
		s.out <- prometheus.MustNewConstMetric(backlogMessages, prometheus.GaugeValue, float64(n),
			s.who.Account, string(ref.Kind), ref.Topic, ref.Name, state)
	}
	if !live.Oldest.IsZero() {
		s.out <- prometheus.MustNewConstMetric(backlogAge, prometheus.GaugeValue, time.Since(live.Oldest).Seconds(),
			s.who.Account, string(ref.Kind), ref.Topic, ref.Name)
	}
	return nil
}

// each visits all that list returns, passing over what is deleted meanwhile.
func each[T any](
	ctx context.Context, who model.Caller,
	list func(context.Context, model.Caller, broker.Page) ([]T, string, error), visit func(T) error,
) error {
	for page := (broker.Page{}); ; {
		items, next, err := list(ctx, who, page)
		if err != nil {
			return err
		}
		for _, item := range items {
			if err := visit(item); err != nil && !deleted(err) {
				return err
			}
		}
		if page.After = next; next == "" {
			return nil
		}
	}
}

func deleted(err error) bool {
	code := model.CodeOf(err)
	return code == model.QueueNotFound || code == model.TopicNotFound ||
		code == model.SubscriptionNotFound || code == model.GroupNotFound
}
