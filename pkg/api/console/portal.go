package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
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

// inviteForm makes a portal link.
func inviteForm(c *call) (*form, error) {
	ref := c.ref()
	topic, err := c.broker.Topic(c.Context(), c.who, ref.Name)
	if err != nil {
		return nil, err
	}
	f := &form{
		title: "Make a portal link for " + ref.Name + "?", button: "Make a link", back: pathOf(ref),
		intro: "It signs one visitor in. They can manage this topic's HTTP subscriptions, read its messages and resend them, and see nothing else.",
		submit: func() (*page, error) {
			link, expires, err := c.broker.Portal(c.Context(), c.who, ref.Name)
			return secretPage(shownOnce{
				Title: "Portal link for " + ref.Name, Label: "Link", Secret: link,
				Use: "It works once, until " + timestamp(expires) + ".", IfLost: "If you did not copy it, make another.",
			}, pathOf(ref)), err
		},
	}
	return f.about(ref, &topic.Meta), nil
}

// portalHome is a subscriber's first page.
func portalHome(c *call) (*page, error) {
	topic, err := c.broker.Inspector.Standing(c.Context(), c.who, model.TopicRef(c.who.Topic))
	if err != nil {
		return nil, err
	}
	endpoints, _, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{Kinds: []model.Kind{model.SubscriptionKind}})
	chart, chartErr := pushChart(c, &topic)
	jobs, jobsErr := jobsOf(c, model.Ref{})
	return &page{title: "Endpoints", content: g.Group{
		heading(h.H1(g.Text("Endpoints")), primaryButton(newPath(model.SubscriptionKind), "New endpoint")),
		orEmpty(len(endpoints), "", "No endpoints yet. Add the URL to which your webhooks should be sent.",
			g.Group{standingsTable(c, model.SubscriptionKind, endpoints, false), chart}),
		jobs,
	}}, cmp.Or(err, chartErr, jobsErr)
}

// notForCustomers names the settings of a subscription that the portal leaves to the team.
func (c *call) notForCustomers() (names []string) {
	theirs := []string{"endpoint", "description", "filter", "headers", "maxRate", "ratePeriodSeconds", "maxConcurrency", "timeoutSeconds"}
	for _, s := range setting.Of(&wire.SubscriptionSettings{}) {
		if c.inPortal() && !slices.Contains(theirs, s.Name) {
			names = append(names, s.Name)
		}
	}
	return names
}

// speakToCustomer puts a subscription's form in a customer's words.
func (f *form) speakToCustomer(c *call) {
	for _, field := range f.all() {
		field.label, field.hint = c.say(field.label), c.say(field.hint)
		switch field.name {
		case "endpoint":
			field.label, field.hint = "URL", "Where your webhooks are sent, such as https://example.com/hook."
		case "filter":
			field.label, field.hint = "Event types", "Empty takes all. Put || between several: order.paid || order.refunded."
		case "filterType":
			field.hint = "TAG chooses by event type. With SQL92, Event types holds a condition on properties: amount > 100."
		case "maxConcurrency":
			field.hint = "1 to 1000; 0 leaves the default."
		}
	}
	language := slices.IndexFunc(f.fields, func(one field) bool { return one.name == "filterType" })
	f.more = append(f.more, f.fields[language])
	f.fields = slices.Delete(f.fields, language, language+1)
}

// allowsSubscriber is allows for a subscriber, who has few of the pages that name no resource.
func (r *route) allowsSubscriber(c *call) error {
	open := []string{home, searchPath, signOutPath, jobsPath, jobsPath + "/stop", listPath(model.SubscriptionKind), newPath(model.SubscriptionKind)}
	if slices.Contains(open, r.Path) {
		return nil
	}
	return c.who.MayOn(r.Needs, c.ref())
}
