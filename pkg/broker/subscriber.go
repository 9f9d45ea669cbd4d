package broker

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// PortalPath is the console's page that takes a portal link, with the token in the parameter link.
const PortalPath = model.ConsolePath + "/portal"

// Portal returns a link that signs one visitor in to the console as a subscriber of the topic, and
// when it expires.
func (b *Broker) Portal(ctx context.Context, who model.Caller, name string) (link string, expires time.Time, err error) {
	topic, err := b.dir.Topic(ctx, who, model.Manage, name)
	if err != nil {
		return "", expires, err
	}
	base, err := b.Pusher.PublicURL(ctx)
	if err != nil {
		return "", expires, err
	}
	token, expires, err := b.Keys.Invite(ctx, who, topic)
	if err != nil {
		return "", expires, err
	}
	return base + PortalPath + "?link=" + token, expires, nil
}

// checkBySubscriber refuses what a subscriber may not make of a subscription. Old is nil for a new one.
func checkBySubscriber(who model.Caller, sub *model.Subscription, old *model.SubscriptionSettings, edit func(*model.SubscriptionSettings)) error {
	if old != nil {
		if err := who.MayHandle(&model.Subscription{SubscriptionSettings: *old}); err != nil {
			return err
		}
		if old.PublicOnly && !sub.PublicOnly {
			return model.Errorf(model.Forbidden, "a subscriber cannot turn off publicOnly")
		}
	}
	if err := endpoint.CheckSettings(sub); err != nil || sub.Type != model.HTTPEndpoint {
		return cmp.Or(err, who.MayHandle(sub))
	}
	// Every receiver of the account trusts its RSA key, so one customer could pass as the team to another.
	if sub.Signing == model.MNSSigning && (old == nil || old.Signing != sub.Signing || old.Endpoint != sub.Endpoint) {
		return model.Errorf(model.Forbidden, "a subscriber's endpoint is signed with %s, not with the account's RSA key", model.WebhookSigning)
	}
	if old == nil || hostOf(old.Endpoint) == hostOf(sub.Endpoint) {
		return nil
	}
	// A header that the subscriber cannot read must not follow the endpoint to a host of its choosing.
	given := resource.Masked(who, &model.Subscription{SubscriptionSettings: *old})
	edit(&given.SubscriptionSettings)
	for name, value := range given.Headers {
		if strings.HasPrefix(value, model.MaskedValue) {
			return model.Errorf(model.InvalidArgument, "the endpoint is on another host, so give the header %.64q its value again, or remove it", name)
		}
	}
	return nil
}

func hostOf(address string) string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return address
	}
	return strings.ToLower(parsed.Scheme + "://" + parsed.Host)
}
