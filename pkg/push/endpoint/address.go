package endpoint

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	maxEndpointLength = 2048
	// anonymous stands for the address of a subscription whose messages name their own receivers.
	anonymous = "anonymous"
)

var (
	queueEndpoint = regexp.MustCompile(`^(?i:acs:mns:).*:queues/([^/]*)$`)
	phoneNumber   = regexp.MustCompile(`^\+?[0-9]{5,15}$`)
	appKey        = regexp.MustCompile(`^[\w.-]{1,128}$`)
	phoneSpacing  = strings.NewReplacer(" ", "", "-", "", "(", "", ")", "", ".", "")
)

var endpointPrefixes = []struct {
	prefix string
	kind   model.EndpointType
}{
	{"mail:directmail:", model.MailEndpoint},
	{"mailto:", model.MailEndpoint},
	{"sms:directsms:", model.SMSEndpoint},
	{"sms:dayu:", model.SMSEndpoint},
	{"push:", model.MobileEndpoint},
}

// address is where a subscription's messages go.
type address struct {
	kind model.EndpointType
	// name is a queue name, mail address, phone number, AppKey or ARN, or anonymous.
	name string
	url  *url.URL
}

// parse's errors never quote a URL, which may hold credentials.
func parse(settings *model.SubscriptionSettings) (to address, err error) {
	text := strings.TrimSpace(settings.Endpoint)
	if text == "" || len(text) > maxEndpointLength {
		return to, badEndpoint("the endpoint must have 1 to %d characters", maxEndpointLength)
	}
	to.kind, to.name = splitEndpoint(text)
	if to.kind == "" {
		to.kind = settings.Type
	} else if settings.Type != "" && settings.Type != to.kind {
		return to, badEndpoint("the endpoint is of type %s, not %.32s", to.kind, settings.Type)
	}
	switch to.kind {
	case model.HTTPEndpoint:
		to.url, err = parseURL(text, settings.DefaultPath)
	case model.QueueEndpoint:
		if err = model.CheckName(model.QueueKind, to.name); err != nil {
			err = badEndpoint("%v", err)
		}
	case model.MailEndpoint, model.SMSEndpoint, model.MobileEndpoint:
		if to.kind != model.MobileEndpoint && strings.EqualFold(to.name, anonymous) {
			to.name = anonymous
		} else {
			to.name, err = parseAddress(to.kind, to.name)
		}
	case model.LambdaEndpoint, model.SQSEndpoint:
		err = checkARN(to.kind, to.name)
	case "":
		err = badEndpoint("the endpoint must start with http://, https://, acs:mns:{region}:{account}:queues/, " +
			"mail:directmail:, sms:directsms:, push:, arn:aws:lambda: or arn:aws:sqs:, unless its type is given")
	default:
		err = badEndpoint("the endpoint type must be http, queue, mail, sms, mobile, lambda or sqs, not %.32q", to.kind)
	}
	return to, err
}

// splitEndpoint returns the type that the text itself declares, if any, and the address in it.
func splitEndpoint(text string) (model.EndpointType, string) {
	starts := func(prefix string) bool { return strings.EqualFold(text[:min(len(text), len(prefix))], prefix) }
	if starts("http://") || starts("https://") {
		return model.HTTPEndpoint, ""
	}
	// SDKs take the region and account from the server's host name, so neither means anything here.
	if match := queueEndpoint.FindStringSubmatch(text); match != nil {
		return model.QueueEndpoint, match[1]
	}
	if match := awsService.FindStringSubmatch(text); match != nil {
		return model.EndpointType(match[1]), text
	}
	for _, known := range endpointPrefixes {
		if starts(known.prefix) {
			return known.kind, text[len(known.prefix):]
		}
	}
	return "", text
}

func badEndpoint(format string, args ...any) error {
	return model.Errorf(model.InvalidEndpoint, format, args...)
}
