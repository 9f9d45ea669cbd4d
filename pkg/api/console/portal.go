package console

import (
	"slices"

	"github.com/kurir-mq/kurir/pkg/model"
)

// portalForm takes a portal link. Only its POST uses the link up, since previews and mail scanners GET it.
func portalForm(c *call) (*form, error) {
	link := c.query.Get("link")
	return &form{
		title: "Your webhooks", button: "Continue", intro: "See your endpoints and their deliveries. This link works once.",
		submit: func() (*page, error) {
			visitor, err := c.broker.Keys.UseLink(c.Context(), link)
			if err != nil {
				return nil, err
			}
			return &page{redirect: home}, c.begin(visitor.KeyID, visitor.Secret)
		},
	}, c.broker.Keys.CheckLink(c.Context(), link)
}

// allowsSubscriber is allows for a subscriber, who has few of the pages that name no resource.
func (r *route) allowsSubscriber(c *call) error {
	open := []string{home, Prefix + "/sign-out", listPath(model.SubscriptionKind), newPath(model.SubscriptionKind)}
	if slices.Contains(open, r.Path) {
		return nil
	}
	return c.who.MayOn(r.Needs, c.ref())
}
