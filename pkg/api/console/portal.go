package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
)

// portalForm takes a portal link. Only its POST uses the link up, since previews and mail scanners GET it.
func portalForm(c *call) (*form, error) {
	link := c.query.Get("link")
	// The browser that used the link may post it again, and then keeps only the second answer.
	key := fmt.Sprintf("portal/%x", sha256.Sum256([]byte(link+"/"+c.token)))
	err := c.broker.Keys.CheckLink(c.Context(), link)
	if err != nil && c.Method == http.MethodPost {
		if begun, _ := c.broker.Once.Begun(c.Context(), key); begun { // if that fails, the first error stands
			err = nil
		}
	}
	return &form{
		title: "Your webhooks", button: "Continue", intro: "See your endpoints and their deliveries. This link works once.",
		submit: func() (*page, error) { return redirect(home), c.useLink(link, key) },
	}, err
}

func (c *call) useLink(link, key string) (err error) {
	var credentials []byte
	first, ledgerErr := c.broker.Once.Do(c.Context(), key, secretLife, func(ctx context.Context) []byte {
		var visitor *model.Key
		if visitor, err = c.broker.Keys.UseLink(ctx, link); err == nil {
			credentials = []byte(visitor.KeyID + " " + visitor.Secret)
		}
		return credentials
	})
	if credentials == nil && first == nil {
		return cmp.Or(err, ledgerErr)
	}
	id, secret, _ := strings.Cut(cmp.Or(string(credentials), string(first)), " ")
	return c.begin(id, secret)
}

// allowsSubscriber is allows for a subscriber, who has few of the pages that name no resource.
func (r *route) allowsSubscriber(c *call) error {
	open := []string{home, searchPath, signOutPath, jobsPath, jobsPath + "/stop", listPath(model.SubscriptionKind), newPath(model.SubscriptionKind)}
	if slices.Contains(open, r.Path) {
		return nil
	}
	return c.who.MayOn(r.Needs, c.ref())
}
