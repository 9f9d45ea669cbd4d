package topology

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func seconds(d time.Duration) *int64 { return new(int64(d / time.Second)) }

// defaults returns the settings of a resource for which a file gives none.
func defaults(kind model.Kind) any {
	switch kind {
	case model.QueueKind:
		d := model.DefaultQueueSettings()
		return &wire.QueueSettings{
			VisibilitySeconds: seconds(d.Visibility), DelaySeconds: seconds(d.Delay), RetentionSeconds: seconds(d.Retention),
			MaxBytes: &d.MaxBytes, DeadLetterQueue: &d.DeadLetterQueue, MaxReceiveCount: &d.MaxReceiveCount,
		}
	case model.TopicKind:
		d := model.DefaultTopicSettings()
		return &wire.TopicSettings{Type: new(string(d.Type)), RetentionSeconds: seconds(d.Retention), MaxBytes: &d.MaxBytes, LiteIdleSeconds: seconds(d.LiteIdle)}
	case model.SubscriptionKind:
		d := model.WebhookSubscriptionDefaults()
		return &wire.SubscriptionSettings{
			Endpoint: new(""), Type: new(""), Format: new(string(d.Format)), ContentType: &d.ContentType, Retry: new(string(d.Retry)),
			Filter: &wire.Filter{}, Signing: new(string(d.Signing)), Headers: map[string]string{}, MaxRate: &d.MaxRate, TimeoutSeconds: seconds(d.Timeout),
		}
	case model.GroupKind:
		d := model.DefaultGroupSettings(model.NormalTopic)
		return &wire.GroupSettings{
			Mode: new(string(d.Mode)), Filter: &wire.Filter{}, Start: new(wire.Latest), MaxAttempts: &d.MaxAttempts, FIFO: &d.FIFO, Exclusive: &d.Exclusive,
		}
	default:
		return &wire.TemplateSettings{Text: new("")}
	}
}

// derive fills in the defaults that follow from other settings, unless given says that they are set.
func (t *Topology) derive(ref Ref, settings any, given map[string]int) {
	switch s := settings.(type) {
	case *wire.SubscriptionSettings:
		if given[contentTypeKey] == 0 && *s.Format == string(model.XMLFormat) {
			s.ContentType = new("")
		}
	case *wire.GroupSettings:
		if given[modeKey] == 0 {
			s.Mode = new(string(t.topicType(ref.Topic).Mode()))
		}
	}
}

func (t *Topology) topicSettings(name string) *wire.TopicSettings {
	return t.resources[topicRef(name)].settings.(*wire.TopicSettings)
}

func (t *Topology) topicType(name string) model.TopicType {
	return model.TopicType(*t.topicSettings(name).Type)
}

// complete finishes a resource's settings, and puts them to the server's own rules.
func (p *parser) complete(r *resource) {
	p.topology.derive(r.Ref, r.settings, r.lines)
	err := p.topology.check(r)
	if err == nil {
		return
	}
	p.about(r, p.blame(r, err), "%v", err)
}

// blame finds the key that an error is about, which the rules do not name: the last one without
// which the error would be another.
func (p *parser) blame(r *resource, err error) string {
	if model.CodeOf(err) == model.InvalidEndpoint {
		return endpointKey
	}
	initial := slices.Collect(fields(defaults(r.Kind)))
	for i, f := range slices.Backward(slices.Collect(fields(r.settings))) {
		if r.lines[f.name] == 0 {
			continue
		}
		given := reflect.ValueOf(f.value.Interface())
		f.value.Set(initial[i].value)
		without := p.topology.check(r)
		if f.value.Set(given); without == nil || without.Error() != err.Error() {
			return f.name
		}
	}
	return ""
}

// check also brings a subscription's type and a filter into the form that the server answers with.
func (t *Topology) check(r *resource) error {
	switch s := r.settings.(type) {
	case *wire.QueueSettings:
		return (&model.QueueSettings{
			Visibility: model.Seconds(*s.VisibilitySeconds), Delay: model.Seconds(*s.DelaySeconds), Retention: model.Seconds(*s.RetentionSeconds),
			MaxBytes: *s.MaxBytes, DeadLetterQueue: *s.DeadLetterQueue, MaxReceiveCount: *s.MaxReceiveCount,
		}).Check()
	case *wire.TopicSettings:
		return (&model.TopicSettings{
			Type: model.TopicType(*s.Type), Retention: model.Seconds(*s.RetentionSeconds), MaxBytes: *s.MaxBytes, LiteIdle: model.Seconds(*s.LiteIdleSeconds),
		}).Check()
	case *wire.SubscriptionSettings:
		sub := subscriptionOf(s)
		_, badFilter := normalize(s.Filter)
		if err := cmp.Or(badFilter, sub.Check(), push.CheckSettings(sub)); err != nil {
			return err
		}
		s.Type = new(string(sub.Type))
	case *wire.GroupSettings:
		normal, badFilter := normalize(s.Filter)
		_, badStart := wire.ParseStart(*s.Start)
		group := model.GroupSettings{Mode: model.GroupMode(*s.Mode), Filter: normal, MaxAttempts: *s.MaxAttempts, Exclusive: *s.Exclusive}
		return cmp.Or(badFilter, badStart, group.Check(t.topicType(r.Topic)))
	case *wire.TemplateSettings:
		return push.CheckTemplate(*s.Text)
	}
	return nil
}

func subscriptionOf(s *wire.SubscriptionSettings) *model.Subscription {
	return &model.Subscription{SubscriptionSettings: model.SubscriptionSettings{
		Endpoint: *s.Endpoint, Type: model.EndpointType(*s.Type), Format: model.Format(*s.Format), ContentType: *s.ContentType,
		Retry: model.RetryPolicy(*s.Retry), Signing: model.SigningScheme(*s.Signing), Secret: *cmp.Or(s.SigningSecret, new("")),
		Headers: s.Headers, MaxRate: *s.MaxRate, Timeout: model.Seconds(*s.TimeoutSeconds),
	}}
}

func filterOf(f *wire.Filter) model.Filter {
	return model.Filter{Type: model.FilterType(f.Type), Expression: f.Expression}
}

func normalize(f *wire.Filter) (model.Filter, error) {
	normal, err := filter.Normalize(filterOf(f))
	if err == nil {
		*f = wire.Filter{Type: string(normal.Type), Expression: normal.Expression}
	}
	return normal, err
}
