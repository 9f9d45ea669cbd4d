package console

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kurir-mq/kurir/pkg/model"
)

// customerWords are what the portal says in place of the operator's terms.
var customerWords = map[string]string{
	"a subscription": "an endpoint", "subscription": "endpoint", "subscriptions": "endpoints",
	"dead letter": "failed message", "dead letters": "failed messages",
	"backlog": "waiting messages", "the backlog is empty": "no message is waiting", "old backlog": "running late",
	"they go back to the backlog": "they are sent again",
	"redrive":                     "resend", "redrove": "resent", "redriven": "resent",
	"purge": "discard", "purged": "discarded",
	"push": "delivery", "pushes": "deliveries", "pushed": "sent", "failed push": "failed attempt", "failed pushes": "failed attempts",
	"breaker open": "endpoint down", "probe": "check",
	"published": "sent", "tag": "event type", "sender's id": "event id", "dead": "failed",
}

// operatorTerms also matches quoted text, which is the user's and stays as it is.
var operatorTerms = sync.OnceValue(func() *regexp.Regexp {
	longestFirst := slices.SortedFunc(maps.Keys(customerWords), func(a, b string) int { return len(b) - len(a) })
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?i)\b(?:` + strings.Join(longestFirst, "|") + `)\b`)
})

// inPortal reports whether the visitor is a customer of the team that runs kurir.
func (c *call) inPortal() bool { return c.who.Role == model.Subscriber }

// say returns kurir's own words as the visitor knows them. Users' text must be in quotes.
func (c *call) say(words string) string {
	if !c.inPortal() {
		return words
	}
	return operatorTerms().ReplaceAllStringFunc(words, func(term string) string {
		plain, known := customerWords[strings.ToLower(term)]
		switch {
		case !known:
			return term
		case term == capital(term):
			return capital(plain)
		default:
			return plain
		}
	})
}

// sayf is say for a format, whose arguments stay as they are.
func (c *call) sayf(format string, args ...any) string {
	spoken := c.say(format)
	return fmt.Sprintf(spoken, args...)
}

// named returns a resource's kind and name.
func (c *call) named(ref model.Ref) string { return c.say(string(ref.Kind)) + " " + ref.Name }
