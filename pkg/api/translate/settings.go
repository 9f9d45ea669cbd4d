// Package translate converts between the core's types and those of package wire, for the JSON API,
// the console and topology files.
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
	return func(s *model.QueueSettings) { edit(s, in) }
}

// Queue shows a queue, without its status.
func Queue(q *model.Queue) wire.Queue {
	return wire.Queue{Meta: Meta(&q.Meta), QueueSettings: show[wire.QueueSettings](&q.QueueSettings)}
}

// EditTopic returns the change that in asks for.
func EditTopic(in *wire.TopicSettings) func(*model.TopicSettings) {
	return func(s *model.TopicSettings) {
		edit(s, in)
		if in.History != nil {
			s.NoHistory = !*in.History
		}
	}
}

// Topic shows a topic, without its status.
func Topic(t *model.Topic) wire.Topic {
	settings := show[wire.TopicSettings](&t.TopicSettings)
	settings.History = new(!t.NoHistory)
	return wire.Topic{Meta: Meta(&t.Meta), TopicSettings: settings}
}

// EditSubscription returns the change that in asks for.
func EditSubscription(in *wire.SubscriptionSettings) func(*model.SubscriptionSettings) {
	return func(s *model.SubscriptionSettings) {
		followsFormat := in.ContentType == nil && s.ContentType == defaultContentType(s.Format)
		edit(s, in)
		if followsFormat {
			s.ContentType = defaultContentType(s.Format)
		}
		if in.MNSPath != nil {
			s.DefaultPath = ""
			if *in.MNSPath {
				s.DefaultPath = model.MNSSubscriptionDefaults().DefaultPath
			}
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
	settings := show[wire.SubscriptionSettings](&s.SubscriptionSettings)
	settings.MNSPath = new(s.DefaultPath != "")
	return wire.Subscription{Meta: Meta(&s.Meta), Topic: s.Topic, Paused: s.Paused, SubscriptionSettings: settings}
}

// EditGroup returns the change that in asks for.
func EditGroup(in *wire.GroupSettings) (func(*model.GroupSettings), error) {
	start, err := readStart(in.Start)
	return func(s *model.GroupSettings) {
		edit(s, in)
		if start != nil {
			s.Start = *start
		}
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
	settings := show[wire.GroupSettings](&g.GroupSettings)
	settings.Start = new(showStart(g.Start))
	return wire.Group{Meta: Meta(&g.Meta), Topic: g.Topic, GroupSettings: settings}
}

// Grant returns what a key may do once in is applied.
func Grant(grant model.Caller, in *wire.KeySettings) (model.Caller, error) {
	if grant.Role == "" {
		grant.Role = model.Consumer
	}
	edit(&grant, in)
	if grant.Role != model.Subscriber && in.Topic == nil {
		grant.Topic = ""
	}
	if in.ExpiresAt == nil {
		return grant, nil
	}
	grant.ExpiresAt = time.Time{}
	typed := strings.ToUpper(strings.TrimSpace(*in.ExpiresAt))
	if typed != "" && (grant.ExpiresAt.UnmarshalText([]byte(typed)) != nil || grant.ExpiresAt.IsZero()) {
		return grant, model.Errorf(model.InvalidArgument, "the expiry must be a time such as 2027-01-31T08:00:00Z, or empty for never, not %.64q", *in.ExpiresAt)
	}
	return grant, nil
}

// Key shows an access key.
func Key(key model.Key) wire.Key {
	settings := show[wire.KeySettings](&key.Caller)
	settings.ExpiresAt = new("")
	if !key.ExpiresAt.IsZero() {
		settings.ExpiresAt = new(key.ExpiresAt.UTC().Format(time.RFC3339Nano))
	}
	return wire.Key{ID: key.KeyID, Secret: key.Secret, Created: key.Created, Version: key.Version(), KeySettings: settings}
}

// Meta shows what every resource has.
func Meta(meta *model.Meta) wire.Meta {
	return wire.Meta{Name: meta.Name, Created: meta.Created, Modified: meta.Modified, Version: meta.Version()}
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

// SetSeconds changes a duration, if one was given.
func SetSeconds(setting *time.Duration, given *int64) {
	if given != nil {
		*setting = model.Seconds(*given)
	}
}
