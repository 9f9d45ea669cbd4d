package event

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/kurir-mq/kurir/pkg/model"
)

// phrases say what one resource, and what many, have come to. An event's cause follows the first.
var phrases = map[model.EventType]struct{ one, many string }{
	model.SubscriptionFailing:   {"is failing", "subscriptions are failing"},
	model.SubscriptionRecovered: {"has recovered", "subscriptions have recovered"},
	model.SubscriptionPaused:    {"was paused", "subscriptions were paused"},
	model.DeadLettersAdded:      {"has new dead letters", "backlogs have new dead letters"},
	model.BacklogOld:            {"is behind", "backlogs are behind"},
	model.BacklogExpiring:       {"is about to lose messages", "backlogs are about to lose messages"},
	model.BacklogExpired:        {"has lost messages", "backlogs have lost messages"},
	model.DiskLow:               {one: "The server's disk is running out of space"},
	model.TestEvent:             {one: "This is a test of kurir's alerts"},
}

func (e *Events) newEvent(ctx context.Context, account string, kind model.EventType, ref model.Ref, cause string) model.Event {
	now, about, page := e.dir.Now(), phrases[kind].one, ""
	if ref.Name != "" {
		about, page = fmt.Sprintf("The %s %s %s", ref.Kind, ref.Path(), about), ref.ConsolePage()
	}
	if ref.Kind == model.TopicKind {
		page += "/transactions" // its only dead letters are there
	}
	return model.Event{
		ID: model.NewID(now), Type: kind, At: now.UTC(), Account: account, Resource: ref, Cause: cause,
		URL: e.link(ctx, page), Text: about + ": " + inert(strings.TrimRight(cause, ".")) + ".",
	}
}

// digest returns one event that stands for several of one type.
func (e *Events) digest(ctx context.Context, id model.ID, events []*model.Event) *model.Event {
	const named = 3
	first := events[0]
	digest := &model.Event{ID: id, Type: first.Type, At: first.At, Account: first.Account, Cause: first.Cause, URL: e.link(ctx, "")}
	var names []string
	for _, event := range events {
		digest.Resources, digest.Count = append(digest.Resources, event.Resource), digest.Count+event.Count
		if len(names) < named {
			names = append(names, event.Resource.Path())
		}
	}
	list := strings.Join(names, ", ")
	if len(events) > named {
		list += fmt.Sprintf(" and %d more", len(events)-named)
	}
	digest.Text = fmt.Sprintf("%d %s: %s.", len(events), phrases[first.Type].many, list)
	return digest
}

// link returns the URL of a page of the console, or of its overview.
func (e *Events) link(ctx context.Context, page string) string {
	base, _ := e.config.PublicURL(ctx) // an event is worth telling with only the page's path
	if page == "" {
		page = model.ConsolePath + "/"
	}
	return base + page
}

// mention matches the @ that calls people in a chat, and not that of a mail address.
var mention = regexp.MustCompile(`\B@`)

// inert keeps an endpoint's words on one line, and from becoming a mention or a disguised link in a chat.
func inert(text string) string {
	text = strings.ReplaceAll(mention.ReplaceAllString(text, "＠"), "](", "] (")
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsControl(r):
			return ' '
		case r == '<':
			return '‹'
		case r == '>':
			return '›'
		}
		return r
	}, text)
}
