package console

import (
	"cmp"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// editor is the form that creates a resource or, if the path names one, changes it.
type editor struct {
	form
	ref  model.Ref
	mode broker.PutMode
	// old is zero for a new resource.
	old inspect.Standing
}

func newEditor(c *call, kind model.Kind) (e *editor, err error) {
	if ref := c.ref(); ref.Name != "" {
		e = &editor{ref: ref, form: form{title: "Edit " + c.named(ref), button: "Save", back: pathOf(ref), edits: true}}
		if e.old, err = c.broker.Inspector.Standing(c.Context(), c.who, ref); err == nil {
			e.mode = resource.IfVersion(metaOf(&e.old).Version())
			e.about(ref, metaOf(&e.old))
		}
		return e, err
	}
	e = &editor{ref: model.Ref{Kind: kind}, mode: broker.Create, form: form{title: c.say("New " + string(kind)), button: "Create", back: listPath(kind)}}
	name := nameField(&e.ref.Name)
	switch {
	case c.inPortal():
		e.ref.Topic, e.back = c.who.Topic, home
	case kind == model.SubscriptionKind || kind == model.GroupKind:
		e.ref.Topic = c.query.Get("topic")
		e.fields = []field{{name: "topic", label: "Topic", value: e.ref.Topic, required: true, read: into(&e.ref.Topic)}}
	case c.who.Prefix != "":
		name.hint += " It must start with " + c.who.Prefix + "."
	}
	e.fields = append(e.fields, name)
	return e, nil
}

func nameField(name *string) field {
	return field{name: "name", label: "Name", hint: "A-Z, a-z, 0-9, - and _.", required: true, read: into(name)}
}

func metaOf(s *inspect.Standing) *model.Meta {
	switch {
	case s.Queue != nil:
		return &s.Queue.Meta
	case s.Subscription != nil:
		return &s.Subscription.Meta
	case s.Group != nil:
		return &s.Group.Meta
	default:
		return &s.Topic.Meta
	}
}

func (e *editor) creating() bool { return !e.edits }

// saved answers a Put.
func (e *editor) saved(c *call, created bool, err error) (*page, error) {
	switch {
	case !e.creating():
		return c.goTo(pathOf(e.ref), "Saved."), err
	case err == nil && !created:
		return nil, model.Errorf(model.AlreadyExists, "the %s %q already exists", e.ref.Kind, e.ref.Name)
	default:
		return c.goTo(pathOf(e.ref), "Created the %s.", c.named(e.ref)), err
	}
}

func queueForm(c *call) (*form, error) {
	e, err := newEditor(c, model.QueueKind)
	var in wire.QueueSettings
	now := cmp.Or(e.old.Queue, &model.Queue{QueueSettings: model.DefaultQueueSettings()})
	addSettings(&e.form, translate.Queue(now).QueueSettings, &in)
	e.submit = func() (*page, error) {
		_, created, err := c.broker.PutQueue(c.Context(), c.who, e.ref.Name, e.mode, translate.EditQueue(&in))
		return e.saved(c, created, err)
	}
	return &e.form, err
}

func topicForm(c *call) (*form, error) {
	e, err := newEditor(c, model.TopicKind)
	var in wire.TopicSettings
	now := cmp.Or(e.old.Topic, &model.Topic{TopicSettings: model.DefaultTopicSettings()})
	var without []string
	if !e.creating() {
		without = append(without, "type")
		if now.Type != model.LiteTopic {
			without = append(without, "liteIdleSeconds")
		}
	}
	addSettings(&e.form, translate.Topic(now).TopicSettings, &in, without...)
	e.submit = func() (*page, error) {
		_, created, err := c.broker.PutTopic(c.Context(), c.who, e.ref.Name, e.mode, translate.EditTopic(&in))
		return e.saved(c, created, err)
	}
	return &e.form, err
}

func subscriptionForm(c *call) (*form, error) {
	e, err := newEditor(c, model.SubscriptionKind)
	var in wire.SubscriptionSettings
	now := cmp.Or(e.old.Subscription, &model.Subscription{SubscriptionSettings: model.WebhookSubscriptionDefaults()})
	addSettings(&e.form, translate.Subscription(now).SubscriptionSettings, &in, c.notForCustomers()...)
	if c.inPortal() {
		e.speakToCustomer(c)
	}
	e.submit = func() (*page, error) {
		if err := translate.CheckFilter(in.Filter, func() model.Filter { return now.Filter }); err != nil {
			return nil, err
		}
		sub, created, err := c.broker.PutSubscription(c.Context(), c.who, broker.SubscriptionPut{
			Topic: e.ref.Topic, Name: e.ref.Name, Mode: e.mode,
			Defaults: model.WebhookSubscriptionDefaults(), Edit: translate.EditSubscription(&in),
		})
		if model.CodeOf(err) == model.InvalidEndpoint && in.Endpoint != nil && in.Type == nil && (e.creating() || now.Type == model.HTTPEndpoint) &&
			!strings.Contains(*in.Endpoint, ":") {
			return nil, notAURL(c)
		}
		if err == nil && sub.Secret != "" && sub.Type == model.HTTPEndpoint {
			return signingSecretPage(e.ref, sub.Secret), nil
		}
		return e.saved(c, created, err)
	}
	return &e.form, err
}

func notAURL(c *call) error {
	const problem = "the endpoint is not a URL, such as https://example.com/hook"
	if c.inPortal() {
		return invalid(problem)
	}
	return invalid(problem + ". For a queue, mail address, phone number or AppKey, pick its Endpoint type")
}

func signingSecretPage(ref model.Ref, secret string) *page {
	return secretPage(shownOnce{
		Title: "Signing secret of " + ref.Name, Label: "Secret", Secret: secret,
		Use: "The endpoint needs it to verify what it is sent.", IfLost: "If you did not copy it, rotate the secret.",
	}, pathOf(ref))
}

func groupForm(c *call) (*form, error) {
	e, err := newEditor(c, model.GroupKind)
	var in wire.GroupSettings
	now := cmp.Or(e.old.Group, &model.Group{GroupSettings: model.DefaultGroupSettings(model.NormalTopic)})
	without := []string{"mode"}
	switch {
	case e.creating():
	case now.Mode == model.LiteSelective:
		without = append(without, "start", "filter")
	default:
		without = append(without, "start", "exclusive")
	}
	addSettings(&e.form, translate.Group(now).GroupSettings, &in, without...)
	e.submit = func() (*page, error) {
		edit, badStart := translate.EditGroup(&in)
		if err := cmp.Or(badStart, translate.CheckFilter(in.Filter, func() model.Filter { return now.Filter })); err != nil {
			return nil, err
		}
		_, created, err := c.broker.Groups.Put(c.Context(), c.who, e.ref.Topic, e.ref.Name, e.mode, edit)
		return e.saved(c, created, err)
	}
	return &e.form, err
}
