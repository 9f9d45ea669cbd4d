// Package translate converts between the core's types and those of package wire, for the JSON API
// and the console.
package translate

import (
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// EditQueue returns the change that in asks for.
func EditQueue(in *wire.QueueSettings) func(*model.QueueSettings) {
	return func(s *model.QueueSettings) {
		SetSeconds(&s.Visibility, in.VisibilitySeconds)
		SetSeconds(&s.Delay, in.DelaySeconds)
		SetSeconds(&s.Retention, in.RetentionSeconds)
		set(&s.MaxBytes, in.MaxBytes)
		set(&s.DeadLetterQueue, in.DeadLetterQueue)
		set(&s.MaxReceiveCount, in.MaxReceiveCount)
	}
}

// Queue shows a queue, without its status.
func Queue(q *model.Queue) wire.Queue {
	return wire.Queue{Meta: Meta(&q.Meta), QueueSettings: wire.QueueSettings{
		VisibilitySeconds: seconds(q.Visibility), DelaySeconds: seconds(q.Delay), RetentionSeconds: seconds(q.Retention),
		MaxBytes: &q.MaxBytes, DeadLetterQueue: &q.DeadLetterQueue, MaxReceiveCount: &q.MaxReceiveCount,
	}}
}

// EditTopic returns the change that in asks for.
func EditTopic(in *wire.TopicSettings) func(*model.TopicSettings) {
	return func(s *model.TopicSettings) {
		setWord(&s.Type, in.Type, strings.ToLower)
		SetSeconds(&s.Retention, in.RetentionSeconds)
		set(&s.MaxBytes, in.MaxBytes)
		SetSeconds(&s.LiteIdle, in.LiteIdleSeconds)
	}
}

// Topic shows a topic, without its status.
func Topic(t *model.Topic) wire.Topic {
	return wire.Topic{Meta: Meta(&t.Meta), TopicSettings: wire.TopicSettings{
		Type: new(string(t.Type)), RetentionSeconds: seconds(t.Retention), MaxBytes: &t.MaxBytes, LiteIdleSeconds: seconds(t.LiteIdle),
	}}
}

// EditSubscription returns the change that in asks for.
func EditSubscription(in *wire.SubscriptionSettings) func(*model.SubscriptionSettings) {
	return func(s *model.SubscriptionSettings) {
		before := s.Format
		setWord(&s.Format, in.Format, strings.ToUpper)
		if s.ContentType == defaultContentType(before) {
			s.ContentType = defaultContentType(s.Format)
		}
		set(&s.ContentType, in.ContentType)
		set(&s.Endpoint, in.Endpoint)
		setWord(&s.Type, in.Type, strings.ToLower)
		setWord(&s.Retry, in.Retry, strings.ToUpper)
		set(&s.Filter, ReadFilter(in.Filter))
		setWord(&s.Signing, in.Signing, strings.ToLower)
		set(&s.Secret, in.SigningSecret)
		set(&s.MaxRate, in.MaxRate)
		SetSeconds(&s.Timeout, in.TimeoutSeconds)
		if in.Headers != nil {
			s.Headers = in.Headers
		}
	}
}

// defaultContentType keeps a change of format from labelling XML as JSON. Empty leaves it to the format.
func defaultContentType(format model.Format) string {
	if format == model.XMLFormat {
		return ""
	}
	return model.WebhookSubscriptionDefaults().ContentType
}

// Subscription shows a subscription, without its status.
func Subscription(s *model.Subscription) wire.Subscription {
	shown := wire.Subscription{Meta: Meta(&s.Meta), Topic: s.Topic, Paused: s.Paused, SubscriptionSettings: wire.SubscriptionSettings{
		Endpoint: &s.Endpoint, Type: new(string(s.Type)), Format: new(string(s.Format)), ContentType: &s.ContentType,
		Retry: new(string(s.Retry)), Filter: Filter(s.Filter), Signing: new(string(s.Signing)),
		Headers: s.Headers, MaxRate: &s.MaxRate, TimeoutSeconds: seconds(s.Timeout),
	}}
	if s.Headers == nil {
		shown.Headers = map[string]string{}
	}
	if s.Secret != "" {
		shown.SigningSecret = &s.Secret
	}
	return shown
}

// EditGroup returns the change that in asks for.
func EditGroup(in *wire.GroupSettings) (func(*model.GroupSettings), error) {
	start, err := readStart(in.Start)
	return func(s *model.GroupSettings) {
		setWord(&s.Mode, in.Mode, strings.ToUpper)
		set(&s.Filter, ReadFilter(in.Filter))
		set(&s.Start, start)
		set(&s.MaxAttempts, in.MaxAttempts)
		set(&s.FIFO, in.FIFO)
		set(&s.Exclusive, in.Exclusive)
	}, err
}

func readStart(given *string) (*time.Time, error) {
	if given == nil {
		return nil, nil
	}
	start, err := wire.ParseStart(*given)
	return &start, err
}

func showStart(start time.Time) string {
	switch {
	case start.IsZero():
		return wire.Latest
	case start.Equal(model.Earliest):
		return wire.Earliest
	default:
		return start.UTC().Format(time.RFC3339Nano)
	}
}

// Group shows a group, without its status.
func Group(g *model.Group) wire.Group {
	return wire.Group{Meta: Meta(&g.Meta), Topic: g.Topic, GroupSettings: wire.GroupSettings{
		Mode: new(string(g.Mode)), Filter: Filter(g.Filter), Start: new(showStart(g.Start)),
		MaxAttempts: &g.MaxAttempts, FIFO: &g.FIFO, Exclusive: &g.Exclusive,
	}}
}

// Grant returns what a key may do once in is applied.
func Grant(grant model.Caller, in *wire.KeySettings) model.Caller {
	if grant.Role == "" {
		grant.Role = model.Consumer
	}
	setWord(&grant.Role, in.Role, strings.ToLower)
	set(&grant.Prefix, in.Prefix)
	set(&grant.Account, in.Account)
	return grant
}

// Meta shows what every resource has.
func Meta(meta *model.Meta) wire.Meta {
	return wire.Meta{Name: meta.Name, Created: meta.Created, Modified: meta.Modified}
}

// Filter shows a filter.
func Filter(filter model.Filter) *wire.Filter {
	return &wire.Filter{Type: string(filter.Type), Expression: filter.Expression}
}

// ReadFilter returns nil if no filter was given.
func ReadFilter(filter *wire.Filter) *model.Filter {
	if filter == nil {
		return nil
	}
	return &model.Filter{Type: model.FilterType(filter.Type), Expression: filter.Expression}
}

// CheckFilter refuses a new filter that would not pass what it seems to. The one that the resource
// already has is accepted, so stored is called only if there is something to refuse.
func CheckFilter(given *wire.Filter, stored func() model.Filter) error {
	wanted := ReadFilter(given)
	if wanted == nil {
		return nil
	}
	if err := filter.CheckNew(*wanted); err != nil && !filter.Same(*wanted, stored()) {
		return err
	}
	return nil
}

func seconds(d time.Duration) *int64 { return new(int64(d / time.Second)) }

func set[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}

// SetSeconds changes a duration, if one was given.
func SetSeconds(setting *time.Duration, given *int64) {
	if given != nil {
		*setting = model.Seconds(*given)
	}
}

// setWord takes one of a fixed set of words in any letter case; spell gives the case that the core uses.
func setWord[T ~string](setting *T, given *string, spell func(string) string) {
	if given != nil {
		*setting = T(spell(strings.TrimSpace(*given)))
	}
}
