package topology

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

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
	old := slices.Collect(fields(settings))
	for i, f := range slices.Collect(fields(r.settings)) {
		if f.name == secretKey || f.value.IsNil() || old[i].value.IsNil() {
			continue
		}
		from, to := old[i].show(), f.show()
		if from == to || sameFilter(old[i], f) {
			continue
		}
		if f.name == endpointKey && r.secretEndpoint {
			from, to = hidden, hidden
		}
		all = append(all, Difference{f.name, from, to})
	}
	return all
}

func (f field) show() string {
	switch value := f.value.Interface().(type) {
	case *wire.Filter:
		return strings.TrimSpace(value.Type + " " + value.Expression)
	case map[string]string:
		return strings.Join(slices.Sorted(maps.Keys(value)), ", ")
	case *string:
		if f.name == endpointKey {
			return model.MaskEndpoint(strings.TrimSpace(*value))
		}
	}
	return fmt.Sprint(reflect.Indirect(f.value))
}

// sameFilter sees through spelling, as the server does: a group keeps the spelling that it has.
func sameFilter(a, b field) bool {
	first, isFilter := reflect.TypeAssert[*wire.Filter](a.value)
	if !isFilter {
		return false
	}
	one, err := filter.Cached(filterOf(first))
	if err != nil {
		return false
	}
	other, err := filter.Cached(filterOf(b.value.Interface().(*wire.Filter)))
	return err == nil && one.Canonical() == other.Canonical()
}

// keepSecrets swaps the marks of an export for the server's own masks, which it takes for "as before".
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
	if parsed, err := url.Parse(*s.Endpoint); err == nil {
		password, _ := parsed.User.Password()
		if givesSecret = parsed.User != nil && password != keptPassword; password == keptPassword && *s.Endpoint != *had.Endpoint {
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
