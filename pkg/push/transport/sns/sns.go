// Package sns is the provider that sends SMS and mobile pushes through Amazon SNS.
package sns

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sns/types"
	"github.com/aws/smithy-go"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// senderID matches the names that SNS can show as the sender of an SMS.
var senderID = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,10}$`)

// Publisher is a transport.Provider for SMS and mobile pushes.
type Publisher struct {
	client *sns.Client
	apps   map[string]arn.ARN
}

// New returns a Publisher. Each of apps is APPKEY=ARN, for a platform application or an SNS topic.
func New(config aws.Config, apps []string) (*Publisher, error) {
	p := &Publisher{
		// The SDK's own retry after a lost reply would send, and bill, the SMS twice within one attempt.
		client: sns.NewFromConfig(config, func(options *sns.Options) { options.Retryer = aws.NopRetryer{} }),
		apps:   map[string]arn.ARN{},
	}
	for _, app := range apps {
		key, text, _ := strings.Cut(app, "=")
		target, err := arn.Parse(strings.TrimSpace(text))
		if err != nil || target.Service != "sns" {
			return nil, fmt.Errorf("%q is not APPKEY=ARN, with the ARN of an SNS platform application or topic", app)
		}
		p.apps[strings.TrimSpace(key)] = target
	}
	return p, nil
}

// CheckAddress implements transport.AddressChecker.
func (p *Publisher) CheckAddress(kind model.EndpointType, to string) error {
	if _, known := p.apps[to]; kind == model.MobileEndpoint && !known {
		// Not permanent: the operator may yet put the AppKey back.
		return transport.Failf(transport.Unavailable, "the AppKey %s is not among the server's --mobile-apps (KURIR_MOBILE_APPS)", to)
	}
	if kind == model.SMSEndpoint && !strings.HasPrefix(to, "+") {
		// Read as an international number, a national one would reach a stranger.
		return transport.Failf(transport.Permanent, "Amazon SNS needs the number %s with + and its country code", to)
	}
	return nil
}

// Send implements transport.Provider.
func (p *Publisher) Send(ctx context.Context, notice *transport.Notice) error {
	if err := p.CheckAddress(notice.Type, notice.To); err != nil {
		return err
	}
	if notice.Type == model.MobileEndpoint {
		return classify(p.push(ctx, notice))
	}
	input := &sns.PublishInput{PhoneNumber: &notice.To, Message: &notice.Text}
	if senderID.MatchString(notice.Sender) {
		input.MessageAttributes = map[string]types.MessageAttributeValue{
			"AWS.SNS.SMS.SenderID": {DataType: aws.String("String"), StringValue: &notice.Sender},
		}
	}
	_, err := p.client.Publish(ctx, input)
	return classify(err)
}

func (p *Publisher) push(ctx context.Context, notice *transport.Notice) error {
	app := p.apps[notice.To]
	region := func(options *sns.Options) { options.Region = app.Region }
	input := &sns.PublishInput{MessageStructure: aws.String("json"), Message: aws.String(payloads(notice))}
	switch target := cmp.Or(notice.Target, "ALL"); {
	case !strings.HasPrefix(app.Resource, "app/"):
		// Sending to everybody what was meant for some would be worse than not sending it.
		if target != "ALL" || !strings.EqualFold(cmp.Or(notice.DeviceType, "ALL"), "ALL") {
			return transport.Failf(transport.Permanent, "the AppKey stands for an SNS topic, so Target and DeviceType must be ALL")
		}
		input.TopicArn = aws.String(app.String())
	case target != "DEVICE":
		return transport.Failf(transport.Permanent,
			"the AppKey stands for an SNS platform application, so Target must be DEVICE, with device tokens in TargetValue")
	default:
		return p.pushToDevice(ctx, app, notice.TargetValue, input, region)
	}
	_, err := p.client.Publish(ctx, input, region)
	return err
}

// registered matches SNS's refusal to register a token that the app's own backend has registered.
var registered = regexp.MustCompile(`Endpoint (arn:\S+) already exists with the same [Tt]oken`)

func (p *Publisher) pushToDevice(ctx context.Context, app arn.ARN, token string, input *sns.PublishInput, region func(*sns.Options)) error {
	device, err := p.client.CreatePlatformEndpoint(ctx,
		&sns.CreatePlatformEndpointInput{PlatformApplicationArn: aws.String(app.String()), Token: &token}, region)
	if err == nil {
		input.TargetArn = device.EndpointArn
	} else if found := registered.FindStringSubmatch(err.Error()); found != nil {
		input.TargetArn = &found[1]
	} else {
		return err
	}
	_, err = p.client.Publish(ctx, input, region)
	if _, disabled := errors.AsType[*types.EndpointDisabledException](err); !disabled {
		return err
	}
	// SNS disables a device when its platform once refuses the token, and never enables it again.
	_, err = p.client.SetEndpointAttributes(ctx,
		&sns.SetEndpointAttributesInput{EndpointArn: input.TargetArn, Attributes: map[string]string{"Enabled": "true"}}, region)
	if _, denied := errors.AsType[*types.AuthorizationErrorException](err); denied {
		// Permanent, so that one device does not open the breaker for all.
		return transport.Failf(transport.Permanent, "Amazon SNS has disabled the device, and enabling it needs sns:SetEndpointAttributes")
	}
	if err == nil {
		_, err = p.client.Publish(ctx, input, region)
	}
	return err
}

// payloads returns SNS's per-platform message: an object whose values are each platform's JSON, as text.
func payloads(notice *transport.Notice) string {
	type object = map[string]any
	encode := func(value object) string {
		text, _ := json.Marshal(value) // cannot fail on strings
		return string(text)
	}
	content := object{"title": notice.Title, "body": notice.Text}
	apple, google := object{"aps": object{"alert": content}}, object{"notification": content}
	if strings.EqualFold(notice.PushType, "MESSAGE") { // for the app to handle, without an alert
		apple, google = object{"aps": object{"content-available": 1}, "data": content}, object{"data": content}
	}
	return encode(object{"default": notice.Text, "APNS": encode(apple), "APNS_SANDBOX": encode(apple), "GCM": encode(google)})
}

func classify(err error) error {
	refused, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	switch code := refused.ErrorCode(); code {
	case "InvalidParameter", "ParameterValueInvalid", "InvalidParameterValue", "EndpointDisabled":
		return transport.Failf(transport.Permanent, "Amazon SNS answered %s: %s", code, refused.ErrorMessage())
	default:
		// The text of the others names the operator's AWS account and role.
		return transport.Failf(transport.Unavailable, "Amazon SNS answered %s", code)
	}
}
