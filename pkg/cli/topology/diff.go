package topology

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	// keptValue stands for a header value that stays as the server has it, and keptPassword for a
	// password in a URL. The server's answers mask them in the same way.
	keptValue    = model.MaskedValue
	keptPassword = model.MaskedPassword
	hidden       = "(hidden)"
)

// Difference is one setting that changes. It holds no secret.
type Difference struct {
	Setting string `json:"setting"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// differences compares a resource of a file with other settings of its kind, as far as reads show them.
func differences(r *resource, settings any) (all []Difference) {
	old := setting.Of(settings)
	for i, s := range setting.Of(r.settings) {
		if s.Secret || !s.Given() || !old[i].Given() {
			continue
		}
		from, to := show(old[i]), show(s)
		if from == to || s.Kind == setting.Filter && filter.Same(filterOf(old[i]), filterOf(s)) {
			continue
		}
		if s.Name == endpointKey && r.secretEndpoint {
			from, to = hidden, hidden
		} else if s.Name == endpointKey {
			from, to = maskTokens(from), maskTokens(to)
		}
		all = append(all, Difference{s.Name, from, to})
	}
	return all
}

func show(s setting.Setting) string {
	switch value := s.Value().(type) {
	case wire.Filter:
		return strings.TrimSpace(value.Type + " " + value.Expression)
	case wire.Draft:
		return showDraft(value)
	case map[string]string:
		return strings.Join(slices.Sorted(maps.Keys(value)), ", ")
	case []int64:
		return strings.ReplaceAll(fmt.Sprint(value), " ", ", ")
	case string:
		if s.Name == endpointKey {
			return model.MaskEndpoint(strings.TrimSpace(value))
		}
	}
	return fmt.Sprint(s.Value())
}

func filterOf(s setting.Setting) model.Filter {
	return *translate.ReadFilter(new(s.Value().(wire.Filter)))
}

// keepSecrets swaps the placeholders of an export for the server's own masks, which it takes for "as before".
// It reports whether the file gives a secret, which no read could be compared with.
func (p *planner) keepSecrets(r *resource, old *resource) (givesSecret bool) {
	s, isSubscription := r.settings.(*wire.SubscriptionSettings)
	if !isSubscription {
		return false
	}
	had := &wire.SubscriptionSettings{Endpoint: new("")}
	if old != nil {
		had = old.settings.(*wire.SubscriptionSettings)
	}
	const advice = "is masked, and the server has none to keep: give it, as ${NAME} for an environment variable"
	if *s.Endpoint == maskTokens(*had.Endpoint) {
		s.Endpoint = had.Endpoint
	} else if hasMaskedToken(*s.Endpoint) {
		p.about(r, endpointKey, "a part of the URL %s, or export with --show-tokens", advice)
	}
	if parsed, err := url.Parse(*s.Endpoint); err == nil {
		password, _ := parsed.User.Password()
		givesSecret = parsed.User != nil && password != keptPassword
		if password == keptPassword && *s.Endpoint != *had.Endpoint {
			p.about(r, endpointKey, "the password %s", advice)
		}
	}
	for name, value := range s.Headers {
		if !strings.HasPrefix(value, keptValue) {
			givesSecret = true
		} else if mask, has := had.Headers[name]; has {
			s.Headers[name] = mask
		} else {
			p.about(r, headersKey, "the value of %s %s", name, advice)
		}
	}
	return givesSecret || s.SigningSecret != nil
}
