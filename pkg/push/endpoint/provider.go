package endpoint

import (
	"context"
	"errors"
	"net/mail"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

const (
	// receiversTime is how long one attempt goes on to further receivers. A push's lease allows for it.
	receiversTime = 10 * time.Second
	// servedSize is how much of a notice's ID an entry's note keeps.
	servedSize = 10
)

// EveryAccount in Provider.Accounts grants the provider to all accounts.
const EveryAccount = "*"

// Provider is a way to send mail, SMS or mobile pushes, and who may spend money on it.
type Provider struct {
	// Sender is nil if none is configured.
	Sender transport.Provider
	// Accounts holds account IDs, or EveryAccount.
	Accounts []string
}

// parseAddress returns the plain form of a mail address, phone number or AppKey.
func parseAddress(kind model.EndpointType, text string) (string, error) {
	text = strings.TrimSpace(text)
	switch kind {
	case model.MailEndpoint:
		if address, err := mail.ParseAddress(text); err == nil {
			return address.Address, nil
		}
		return "", badEndpoint("%.64q is not a mail address", text)
	case model.SMSEndpoint:
		if number := phoneSpacing.Replace(text); phoneNumber.MatchString(number) {
			return number, nil
		}
		return "", badEndpoint("%.64q is not a phone number such as +628123456789", text)
	default:
		if appKey.MatchString(text) {
			return text, nil
		}
		return "", badEndpoint("%.64q is not an AppKey: use up to 128 letters, digits and any of _.-", text)
	}
}

func (e *Endpoints) checkProvided(sub *model.Subscription, to address) error {
	provider, err := e.provider(sub)
	if checker, ok := provider.(transport.AddressChecker); ok && to.name != anonymous {
		if err := checker.CheckAddress(to.kind, to.name); err != nil {
			return badEndpoint("%v", err)
		}
	}
	return err
}

// provider returns what sends the subscription's mail, SMS or mobile pushes.
func (e *Endpoints) provider(sub *model.Subscription) (transport.Provider, error) {
	provider, setting := e.config.Mail, "--smtp-url (KURIR_SMTP_URL)"
	switch sub.Type {
	case model.SMSEndpoint:
		provider, setting = e.config.SMS, "--sms-provider (KURIR_SMS_PROVIDER)"
	case model.MobileEndpoint:
		provider, setting = e.config.Mobile, "--mobile-provider (KURIR_MOBILE_PROVIDER)"
	}
	if provider.Sender == nil {
		return nil, model.Errorf(model.InvalidEndpoint, "this server has no %s provider; its operator can set %s", sub.Type, setting)
	}
	if !granted(provider.Accounts, sub) {
		return nil, model.Errorf(model.Forbidden,
			"the account %s may not use the %s provider; the server's operator can grant it with --%[2]s-accounts", sub.Account, sub.Type)
	}
	return provider.Sender, nil
}

func granted(accounts []string, sub *model.Subscription) bool {
	return slices.Contains(accounts, sub.Account) || slices.Contains(accounts, EveryAccount)
}

// providerSender sends one subscription's mail, SMS or mobile pushes.
type providerSender struct {
	*Endpoints
	sub     *model.Subscription
	address string
}

func (s *providerSender) Send(ctx context.Context, batch []*Push) {
	for _, p := range batch {
		started := time.Now()
		s.try(ctx, p)
		p.Latency = time.Since(started)
	}
}

func (s *providerSender) try(ctx context.Context, p *Push) {
	// The operator may have taken the provider away since Subscribe.
	provider, err := s.provider(s.sub)
	if err != nil {
		p.Failure = transport.AsFailure(err)
		return
	}
	reading, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	notices, err := s.notices(reading, p.Message)
	if failure, ok := errors.AsType[*transport.Failure](err); ok {
		p.Failure = failure
	} else if err != nil {
		s.log.ErrorContext(ctx, "cannot read an SMS template", LogAttr(s.sub), "error", err)
		p.Postponed = true
	} else {
		s.serve(ctx, provider, p, notices)
	}
}

// serve sends the notices of the receivers that no earlier attempt reached. The attempt fails for
// good only if all who are left were refused for good.
func (s *providerSender) serve(ctx context.Context, provider transport.Provider, p *Push, notices []transport.Notice) {
	started, served := time.Now(), len(p.Served)
	for i := range notices {
		notice := &notices[i]
		if wasServed(p.Served, notice) {
			continue
		}
		if time.Since(started) > receiversTime {
			// A refusal for good will be met again at the end. While others are reached, it costs no attempt.
			if p.Failure == nil || p.Failure.Fault == transport.Permanent && len(p.Served) > served {
				p.Failure, p.Postponed = nil, true
			} else {
				p.Failure.Fault = min(p.Failure.Fault, transport.Rejected)
			}
			return
		}
		ctx, cancel := context.WithTimeout(ctx, s.sub.Timeout)
		failure := transport.AsFailure(provider.Send(ctx, notice))
		cancel()
		if failure == nil {
			p.Served = append(p.Served, notice.ID[:servedSize]...)
		} else if p.Failure == nil || failure.Fault < p.Failure.Fault {
			named := *failure
			named.Reason = receiverOf(notice) + ": " + failure.Reason
			p.Failure = &named
		}
	}
}

func wasServed(served []byte, notice *transport.Notice) bool {
	for id := range slices.Chunk(served, servedSize) {
		if string(id) == notice.ID[:servedSize] {
			return true
		}
	}
	return false
}

func receiverOf(notice *transport.Notice) string {
	if notice.TargetValue == "" {
		return notice.To
	}
	return notice.To + " " + notice.TargetValue[:min(len(notice.TargetValue), 16)]
}
