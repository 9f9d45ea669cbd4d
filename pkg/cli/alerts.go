package cli

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type alertCommands struct {
	Add    addAlertCommand    `cmd:"" help:"Send the account's events to a URL, a mail address or a phone number."`
	List   listAlertsCommand  `cmd:"" help:"List where events are sent."`
	Remove removeAlertCommand `cmd:"" help:"Stop sending events somewhere."`
	Test   testAlertsCommand  `cmd:"" help:"Send a test event to every alert."`
}

var (
	phoneLike = regexp.MustCompile(`^\+[\d ().-]+$`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// alertTo returns the subscription that sends events to a target, under a name that is the same each
// time. The name leaves out a URL's path, which is often its secret.
func alertTo(target string) (name string, settings wire.SubscriptionSettings, known bool) {
	target = strings.TrimSpace(target)
	label, kind := target, model.MailEndpoint
	switch parsed, err := url.Parse(target); {
	case err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https"):
		label, kind = parsed.Hostname(), model.HTTPEndpoint
	case phoneLike.MatchString(target):
		kind = model.SMSEndpoint
	case !strings.Contains(target, "@") || strings.Contains(target, "/"):
		return "", settings, false
	default:
		target = strings.TrimPrefix(target, "mailto:")
		label = target
	}
	label = strings.Trim(notInName.ReplaceAllString(strings.ToLower(label), "-"), "-")
	sum := sha256.Sum256([]byte(target))
	return fmt.Sprintf("%.64s-%x", label, sum[:3]), wire.SubscriptionSettings{Endpoint: &target, Type: new(string(kind))}, true
}

type addAlertCommand struct {
	Target string   `arg:"" help:"A URL, such as a chat's incoming webhook, a mail address, or a phone number with +."`
	Types  []string `placeholder:"TYPE,..." enum:"subscription.failing,subscription.recovered,subscription.paused,dead-letters.added,backlog.old,backlog.expiring,backlog.expired,disk.low" help:"Only events of these types, and tests."`
	Test   bool     `help:"Then send a test event."`
	Remote
}

func (c *addAlertCommand) Run(ctx context.Context, streams Streams) error {
	name, settings, known := alertTo(c.Target)
	if !known {
		return usage("give a URL that starts with https://, a mail address, or a phone number that starts with +")
	}
	settings.Filter = &wire.Filter{}
	if len(c.Types) > 0 {
		settings.Filter.Expression = strings.Join(append(c.Types, string(model.TestEvent)), " || ")
	}
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	alert, _, err := api.Topic(wire.EventsTopic).Subscription(name).Put(ctx, settings)
	if err != nil {
		return err
	}
	if err := c.printPut(streams, &alert); err != nil || !c.Test {
		return err
	}
	return testAlerts(ctx, api, streams)
}

type listAlertsCommand struct{ Remote }

func (c *listAlertsCommand) Run(ctx context.Context, streams Streams) error {
	list := listCommand[subscriptionKind, wire.SubscriptionSettings, wire.Subscription]{Prefix: wire.EventsTopic, Counts: true, Remote: c.Remote}
	return list.Run(ctx, streams)
}

type removeAlertCommand struct {
	Target string `arg:"" help:"What add was given, or the name that list shows."`
	Remote
}

func (c *removeAlertCommand) Run(ctx context.Context, streams Streams) error {
	name, _, known := alertTo(c.Target)
	if !known {
		name = strings.TrimPrefix(strings.TrimSpace(c.Target), wire.EventsTopic+"/")
	}
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	if err := api.Topic(wire.EventsTopic).Subscription(name).Delete(ctx); err != nil {
		return err
	}
	streams.say("Removed %s.", name)
	return nil
}

type testAlertsCommand struct{ Remote }

func (c *testAlertsCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	alerts, err := api.Topic(wire.EventsTopic).Subscriptions(client.ListOptions{}).Collect(ctx)
	if err != nil {
		return err
	}
	if len(alerts) == 0 {
		return usage("there is no alert to test: make one with kurir alerts add")
	}
	return testAlerts(ctx, api, streams)
}

func testAlerts(ctx context.Context, api *client.Client, streams Streams) error {
	if _, err := api.TestAlerts(ctx); err != nil {
		return err
	}
	streams.say("Sent a test event. If it does not arrive, kurir alerts list shows why.")
	return nil
}

type eventsCommand struct {
	Limit int `short:"n" default:"50" help:"The most to list; 0 is all."`
	Remote
}

func (c *eventsCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	shape := layout[wire.Event]{[]any{"AT", "TYPE", "TEXT"}, func(e *wire.Event) []any { return []any{e.At, e.Type, e.Text} }}
	return printList(streams, c.JSON, api.Events().All(ctx), shape, c.Limit)
}
