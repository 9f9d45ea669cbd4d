package console

import (
	"cmp"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	headerSeparator = ": "
	maxBytesHint    = "1024 to 4194304."
	attemptsLabel   = "Receives before a dead letter"
)

// editor is the form that creates a resource or, if the path names one, changes it.
type editor struct {
	form
	ref  model.Ref
	mode broker.PutMode
	// old is zero for a new resource.
	old broker.Standing
}

func newEditor(c *call, kind model.Kind) (e *editor, err error) {
	if ref := c.ref(); ref.Name != "" {
		e = &editor{ref: ref, mode: broker.Update, form: form{title: "Edit " + named(ref), button: "Save", back: pathOf(ref)}}
		e.old, err = c.broker.Standing(c.Context(), c.who, ref)
		return e, err
	}
	e = &editor{ref: model.Ref{Kind: kind}, mode: broker.Create, form: form{title: "New " + string(kind), button: "Create", back: listPath(kind)}}
	name := field{name: "name", label: "Name", hint: "Letters, digits, - and _.", required: true, read: into(&e.ref.Name)}
	if kind == model.SubscriptionKind || kind == model.GroupKind {
		e.ref.Topic = c.query.Get("topic")
		e.fields = []field{{name: "topic", label: "Topic", value: e.ref.Topic, required: true, read: into(&e.ref.Topic)}}
	} else if c.who.Prefix != "" {
		name.hint += " It must start with " + c.who.Prefix + "."
	}
	e.fields = append(e.fields, name)
	return e, nil
}

func named(ref model.Ref) string { return string(ref.Kind) + " " + ref.Name }

func (e *editor) creating() bool { return e.mode == broker.Create }

// saved answers a Put.
func (e *editor) saved(created bool, err error) (*page, error) {
	switch {
	case !e.creating():
		return goTo(pathOf(e.ref), "Saved."), err
	case err == nil && !created:
		return nil, model.Errorf(model.AlreadyExists, "the %s already exists", named(e.ref))
	default:
		return goTo(pathOf(e.ref), "Created the %s.", named(e.ref)), err
	}
}

func queueForm(c *call) (*form, error) {
	e, err := newEditor(c, model.QueueKind)
	var in wire.QueueSettings
	now := model.DefaultQueueSettings()
	if e.old.Queue != nil {
		now = e.old.Queue.QueueSettings
	}
	e.fields = append(e.fields,
		secondsField("visibility", "Visibility", "How long a received message stays hidden from other consumers.", now.Visibility, &in.VisibilitySeconds),
		secondsField("retention", "Retention", "How long after its send a message expires. A day is 86400.", now.Retention, &in.RetentionSeconds),
		numberField("maxReceiveCount", attemptsLabel, "0 means no limit.", now.MaxReceiveCount, &in.MaxReceiveCount),
	)
	e.more = []field{
		textField("deadLetterQueue", "Dead-letter queue", "Empty keeps dead letters with this queue.", now.DeadLetterQueue, &in.DeadLetterQueue),
		secondsField("delay", "Delay", "For a message that names none.", now.Delay, &in.DelaySeconds),
		numberField("maxBytes", "Largest body (bytes)", maxBytesHint, now.MaxBytes, &in.MaxBytes),
	}
	e.submit = func() (*page, error) {
		_, created, err := c.broker.PutQueue(c.Context(), c.who, e.ref.Name, e.mode, translate.EditQueue(&in))
		return e.saved(created, err)
	}
	return &e.form, err
}

func topicForm(c *call) (*form, error) {
	e, err := newEditor(c, model.TopicKind)
	var in wire.TopicSettings
	now := model.DefaultTopicSettings()
	if e.old.Topic != nil {
		now = e.old.Topic.TopicSettings
	} else {
		e.fields = append(e.fields, textField("type", "Type", "On a lite topic each message names a Lite topic. The type never changes.",
			string(now.Type), &in.Type, string(model.NormalTopic), string(model.LiteTopic)))
	}
	e.fields = append(e.fields,
		secondsField("retention", "Retention", "How long a message can be delivered or replayed. A day is 86400.", now.Retention, &in.RetentionSeconds))
	e.more = []field{numberField("maxBytes", "Largest body (bytes)", maxBytesHint, now.MaxBytes, &in.MaxBytes)}
	if e.creating() || now.Type == model.LiteTopic {
		e.more = append(e.more,
			secondsField("liteIdle", "Lite idle time", "How long a Lite topic outlives its last message; 0 is for ever.", now.LiteIdle, &in.LiteIdleSeconds))
	}
	e.submit = func() (*page, error) {
		_, created, err := c.broker.PutTopic(c.Context(), c.who, e.ref.Name, e.mode, translate.EditTopic(&in))
		return e.saved(created, err)
	}
	return &e.form, err
}

func filterFields(now model.Filter, setting **wire.Filter) []field {
	filter := translate.Filter(now)
	change := func(part *string) func(string) error {
		return func(typed string) error {
			*part, *setting = strings.TrimSpace(typed), filter
			return nil
		}
	}
	return []field{
		{
			name: "filterType", label: "Filter language", value: string(cmp.Or(now.Type, model.TagFilter)),
			options: []string{string(model.TagFilter), string(model.SQLFilter)}, read: change(&filter.Type),
		},
		{
			name: "filter", label: "Filter", value: now.Expression, rows: 2, read: change(&filter.Expression),
			hint: "Empty passes all. TAG: paid || refunded. SQL92: amount > 100.",
		},
	}
}

func subscriptionForm(c *call) (*form, error) {
	e, err := newEditor(c, model.SubscriptionKind)
	var in wire.SubscriptionSettings
	now := model.WebhookSubscriptionDefaults()
	if e.old.Subscription != nil {
		now = e.old.Subscription.SubscriptionSettings
	}
	endpoint := textField("endpoint", "Endpoint", "A URL or, with its type below, a queue name, mail address, phone number or AppKey.",
		now.Endpoint, &in.Endpoint)
	endpoint.required = true
	e.fields = append(e.fields, endpoint, textField("type", "Endpoint type", "", string(now.Type), &in.Type, "",
		string(model.HTTPEndpoint), string(model.QueueEndpoint), string(model.MailEndpoint), string(model.SMSEndpoint), string(model.MobileEndpoint)))
	e.more = append(filterFields(now.Filter, &in.Filter),
		textField("format", "Format", "SIMPLIFIED is the body alone.", string(now.Format), &in.Format,
			string(model.SimplifiedFormat), string(model.JSONFormat), string(model.XMLFormat)),
		textField("contentType", "Content type", "", now.ContentType, &in.ContentType),
		textField("retry", "Retry", "Exponential decay tries for a day, backoff for about a minute.", string(now.Retry), &in.Retry,
			string(model.ExponentialRetry), string(model.BackoffRetry)),
		textField("signing", "Signing", "", string(now.Signing), &in.Signing, string(model.WebhookSigning), string(model.MNSSigning)),
		pairsField("headers", "Headers", "Name: value, one a line. A value that is left masked stays as it is.", headerSeparator, now.Headers, &in.Headers),
		numberField("maxRate", "Pushes a second", "0 leaves the cap of the endpoint's type.", now.MaxRate, &in.MaxRate),
		secondsField("timeout", "Timeout", "For one push: 1 to 30.", now.Timeout, &in.TimeoutSeconds),
	)
	e.submit = func() (*page, error) {
		if err := translate.CheckFilter(in.Filter, func() model.Filter { return now.Filter }); err != nil {
			return nil, err
		}
		sub, created, err := c.broker.PutSubscription(c.Context(), c.who, broker.SubscriptionPut{
			Topic: e.ref.Topic, Name: e.ref.Name, Mode: e.mode,
			Defaults: model.WebhookSubscriptionDefaults(), Edit: translate.EditSubscription(&in),
		})
		if err == nil && sub.Secret != "" && sub.Type == model.HTTPEndpoint {
			return signingSecretPage(e.ref, sub.Secret), nil
		}
		return e.saved(created, err)
	}
	return &e.form, err
}

func signingSecretPage(ref model.Ref, secret string) *page {
	return secretPage("Signing secret of "+ref.Name, "The endpoint needs it to verify pushes.", pathOf(ref), fact("Secret", code(secret)))
}

func groupForm(c *call) (*form, error) {
	e, err := newEditor(c, model.GroupKind)
	var in wire.GroupSettings
	now := model.DefaultGroupSettings(model.NormalTopic)
	if e.old.Group != nil {
		now = e.old.Group.GroupSettings
	} else {
		e.fields = append(e.fields, textField("start", "Start", "latest, earliest or a time such as 2027-01-31T08:00:00Z.", wire.Latest, &in.Start))
	}
	if now.Mode == model.Clustering {
		e.fields = append(e.fields, filterFields(now.Filter, &in.Filter)...)
	}
	e.more = []field{
		numberField("maxAttempts", attemptsLabel, "1 to 1000.", now.MaxAttempts, &in.MaxAttempts),
		yesNoField("fifo", "FIFO", "Asks RocketMQ push consumers to work serially.", now.FIFO, &in.FIFO),
	}
	if e.creating() || now.Mode == model.LiteSelective {
		e.more = append(e.more,
			yesNoField("exclusive", "Exclusive", "On a lite topic, gives each Lite topic to the consumer that named it last.", now.Exclusive, &in.Exclusive))
	}
	e.submit = func() (*page, error) {
		edit, badStart := translate.EditGroup(&in)
		if err := cmp.Or(badStart, translate.CheckFilter(in.Filter, func() model.Filter { return now.Filter })); err != nil {
			return nil, err
		}
		_, created, err := c.broker.PutGroup(c.Context(), c.who, e.ref.Topic, e.ref.Name, e.mode, edit)
		return e.saved(created, err)
	}
	return &e.form, err
}
