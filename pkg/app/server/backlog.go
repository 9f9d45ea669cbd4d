package server

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/singleflight"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

// scrapePatience is half of Prometheus's default scrape timeout.
const scrapePatience = 5 * time.Second

var (
	resourceLabels  = []string{"account", "kind", "topic", "name"}
	backlogMessages = prometheus.NewDesc("kurir_backlog_messages", "Messages held, where there are any.",
		[]string{"account", "kind", "topic", "name", "state"}, nil)
	backlogAge = prometheus.NewDesc("kurir_backlog_oldest_seconds", "How long the oldest message has been due, dead letters aside.",
		resourceLabels, nil)
	expiredMessages = prometheus.NewDesc("kurir_messages_expired_total", "Messages and dead letters lost to retention, where there are any.",
		resourceLabels, nil)
	backlogCounted = prometheus.NewDesc("kurir_backlog_counted_timestamp_seconds", "When the count of the backlogs began.", nil, nil)

	errStillCounting = errors.New("the backlogs are still being counted; the next scrape gets the result")
)

// backlogs counts each queue, subscription and group when it is scraped. Empty ones have no series,
// so that ten thousand idle subscriptions cost Prometheus nothing. A scrape gets a whole count or an
// error: if its own count takes too long, it gets the one before.
type backlogs struct {
	*app.App
	last atomic.Pointer[[]prometheus.Metric]

	counting singleflight.Group
	running  context.Context // a count outlives the scrape that began it
	stop     context.CancelFunc
	busy     sync.Mutex
}

func newBacklogs(a *app.App) *backlogs {
	b := &backlogs{App: a}
	b.running, b.stop = context.WithCancel(context.Background())
	return b
}

// close ends the count that is under way, and waits for that.
func (b *backlogs) close() error {
	b.stop()
	b.busy.Lock()
	defer b.busy.Unlock()
	return nil
}

func (*backlogs) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{backlogMessages, backlogAge, expiredMessages, backlogCounted} {
		descriptions <- description
	}
}

func (b *backlogs) Collect(out chan<- prometheus.Metric) {
	var err error
	select {
	case result := <-b.counting.DoChan("", func() (any, error) { return nil, b.count(b.running) }):
		err = result.Err
	case <-time.After(scrapePatience):
		if b.last.Load() == nil {
			err = errStillCounting
		}
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(backlogMessages, err)
		return
	}
	for _, series := range *b.last.Load() {
		out <- series
	}
}

func (b *backlogs) count(ctx context.Context) error {
	b.busy.Lock()
	defer b.busy.Unlock()
	all := []prometheus.Metric{prometheus.MustNewConstMetric(backlogCounted, prometheus.GaugeValue, float64(time.Now().Unix()))}
	accounts, err := b.accounts(ctx)
	if err != nil {
		return err
	}
	for account := range accounts {
		query := inspect.Query{Kinds: []model.Kind{model.QueueKind, model.SubscriptionKind, model.GroupKind}, Unhurried: true}
		for more := true; more; more = query.Cursor != "" {
			var standings []inspect.Standing
			standings, query.Cursor, err = b.Broker.Inspector.List(ctx, model.Caller{Account: account, Role: model.Admin}, query)
			if err != nil {
				return err
			}
			for i := range standings {
				all = appendSeries(all, account, &standings[i])
			}
		}
	}
	b.last.Store(&all)
	return nil
}

// accounts returns the root account and every other that has a key.
func (b *backlogs) accounts(ctx context.Context) (map[string]bool, error) {
	accounts, root := map[string]bool{b.Account: true}, model.Caller{Account: b.Account, Role: model.Admin, Root: true}
	for page := (broker.Page{}); ; {
		keys, next, err := b.Broker.Keys.List(ctx, root, page)
		for _, key := range keys {
			accounts[key.Account] = true
		}
		if err != nil || next == "" {
			return accounts, err
		}
		page.After = next
	}
}

func appendSeries(all []prometheus.Metric, account string, s *inspect.Standing) []prometheus.Metric {
	add := func(description *prometheus.Desc, kind prometheus.ValueType, value float64, state ...string) {
		labels := append([]string{account, string(s.Ref.Kind), s.Ref.Topic, s.Ref.Name}, state...)
		all = append(all, prometheus.MustNewConstMetric(description, kind, value, labels...))
	}
	if expired := s.Backlog.Expired + s.Dead.Expired; expired > 0 {
		add(expiredMessages, prometheus.CounterValue, float64(expired))
	}
	if s.Backlog.Total()+s.Dead.Total() == 0 {
		return all
	}
	for state, n := range map[string]int64{
		"active": s.Backlog.Active, "inactive": s.Backlog.Inactive, "delayed": s.Backlog.Delayed, "dead": s.Dead.Total(),
	} {
		add(backlogMessages, prometheus.GaugeValue, float64(n), state)
	}
	if !s.Backlog.Oldest.IsZero() {
		add(backlogAge, prometheus.GaugeValue, time.Since(s.Backlog.Oldest).Seconds())
	}
	return all
}
