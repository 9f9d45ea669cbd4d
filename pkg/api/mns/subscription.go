package mns

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

type pushSettings = model.SubscriptionSettings

var subscriptionSettings = settings[pushSettings]{
	elements: []setting[pushSettings]{
		wordSetting("Endpoint", func(s *pushSettings) *string { return &s.Endpoint }),
		choiceSetting("NotifyStrategy", func(s *pushSettings) *model.RetryPolicy { return &s.Retry },
			model.BackoffRetry, model.ExponentialRetry),
		choiceSetting("NotifyContentFormat", func(s *pushSettings) *model.Format { return &s.Format },
			model.XMLFormat, model.JSONFormat, model.SimplifiedFormat),
		fieldSetting("FilterTag", func(s *pushSettings) *model.Filter { return &s.Filter }, showFilterTag, parseFilterTag),
		choiceSetting("SigningScheme", func(s *pushSettings) *model.SigningScheme { return &s.Signing },
			model.MNSSigning, model.WebhookSigning).unless(string(model.MNSSigning)),
		wordSetting("SigningSecret", func(s *pushSettings) *string { return &s.Secret }),
		numberSetting("MaxPushRate", 0, model.MaxPushRate, func(s *pushSettings) *int { return &s.MaxRate }).unless("0"),
	},
	ignored: []string{
		"SubscriptionName", "SubscriptionURL", "Subscriber", "TopicOwner", "TopicName", "CreateTime", "LastModifyTime", "FilterExpression",
	},
}

func showFilterTag(f model.Filter) string {
	tag, _ := filter.TagOf(f)
	return tag
}

func parseFilterTag(tag string) (model.Filter, error) {
	return filter.ForTag(tag), cmp.Or(checkLength("FilterTag", tag, maxTagLength), model.CheckLabel("FilterTag", tag))
}

// queueARN names a queue as MNS does. The region is a placeholder.
func queueARN(account, queue string) string { return "acs:mns:local:" + account + ":queues/" + queue }

var endpointPrefixes = map[model.EndpointType]string{
	model.MailEndpoint: "mail:directmail:", model.SMSEndpoint: "sms:directsms:", model.MobileEndpoint: "push:",
}

// shownSettings spells out a bare endpoint, which another door may have stored, in MNS's way.
func shownSettings(sub *model.Subscription) *pushSettings {
	shown := sub.SubscriptionSettings
	switch {
	case strings.Contains(shown.Endpoint, ":"):
	case shown.Type == model.QueueEndpoint:
		shown.Endpoint = queueARN(sub.Account, shown.Endpoint)
	default:
		shown.Endpoint = endpointPrefixes[shown.Type] + shown.Endpoint
	}
	return &shown
}

func (c *call) subscribe(ctx context.Context) error {
	edit, err := subscriptionSettings.read(c.document, nil)
	if err = cmp.Or(subscriptionKind.checkName(c.subscription), err); err != nil {
		return err
	}
	isNew, err := c.putSubscription(ctx, broker.Create, withDefaultFormat(edit))
	return c.created(&subscriptionKind, c.subscriptionURL(c.subscription), isNew, err)
}

// withDefaultFormat lets a mail or SMS subscription leave out the only format that it can have.
func withDefaultFormat(edit func(*pushSettings)) func(*pushSettings) {
	return func(s *pushSettings) {
		usual := s.Format
		s.Format = ""
		edit(s)
		probe := model.Subscription{SubscriptionSettings: *s}
		_ = endpoint.CheckSettings(&probe) // for the type; the broker reports what is wrong
		if probe.Type == model.MailEndpoint || probe.Type == model.SMSEndpoint {
			usual = model.SimplifiedFormat
		}
		s.Format = cmp.Or(s.Format, usual)
	}
}

func (c *call) setSubscription(ctx context.Context) error {
	sub, err := c.host.Broker.Subscription(ctx, c.who, c.name, c.subscription)
	if err != nil {
		return err
	}
	edit, err := subscriptionSettings.read(c.document, shownSettings(sub))
	if err != nil {
		return err
	}
	_, err = c.putSubscription(ctx, broker.Update, edit)
	return err
}

// putSubscription answers with the subscription if a secret was generated: it is never shown again.
func (c *call) putSubscription(ctx context.Context, mode broker.PutMode, edit func(*pushSettings)) (isNew bool, err error) {
	sub, isNew, err := c.host.Broker.PutSubscription(ctx, c.who, broker.SubscriptionPut{
		Topic: c.name, Name: c.subscription, Mode: mode, Defaults: model.MNSSubscriptionDefaults(), Edit: edit,
	})
	if err == nil && sub.Secret != "" {
		c.reply(http.StatusOK, subscriptionKind.element)
		c.writeSubscription(sub)
	}
	return isNew, err
}

func (c *call) getSubscription(ctx context.Context) error {
	sub, err := c.host.Broker.Subscription(ctx, c.who, c.name, c.subscription)
	if err != nil {
		return err
	}
	c.reply(http.StatusOK, subscriptionKind.element)
	c.writeSubscription(sub)
	return nil
}

func (c *call) writeSubscription(sub *model.Subscription) {
	c.writeMeta(&subscriptionKind, &sub.Meta)
	c.out.text("Subscriber", sub.Account)
	c.out.text("TopicOwner", sub.Account)
	c.out.text("TopicName", sub.Topic)
	subscriptionSettings.write(&c.out, shownSettings(sub))
	if _, isTag := filter.TagOf(sub.Filter); !isTag {
		c.out.optional("FilterExpression", sub.Filter.Expression)
	}
}

func (c *call) unsubscribe(ctx context.Context) error {
	return ignore(model.SubscriptionNotFound, c.host.Broker.DeleteSubscription(ctx, c.who, c.name, c.subscription))
}

func (c *call) listSubscriptions(ctx context.Context) error {
	return listing[model.Subscription]{
		kind: &subscriptionKind,
		fetch: func(ctx context.Context, who model.Caller, page broker.Page) ([]*model.Subscription, string, error) {
			return c.host.Broker.Subscriptions(ctx, who, c.name, page)
		},
		url:   func(s *model.Subscription) string { return c.subscriptionURL(s.Name) },
		write: func(s *model.Subscription, _ model.Counts) { c.writeSubscription(s) },
	}.serve(ctx, c)
}
