package sns_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/push/transport/sns"
)

func config(endpoint string) aws.Config {
	return aws.Config{
		Region: "us-east-1", BaseEndpoint: &endpoint,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
	}
}

func TestRefusals(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>details</Message></Error></ErrorResponse>", r.FormValue("Message"))
	}))
	defer server.Close()
	publisher, err := sns.New(config(server.URL), []string{"shop=arn:aws:sns:us-east-1:1:app/GCM/shop", " all = arn:aws:sns:us-east-1:1:all"})
	require.NoError(t, err)

	for _, test := range []struct {
		notice transport.Notice
		fault  transport.Fault
		words  string
		calls  int32
	}{
		{transport.Notice{Type: model.SMSEndpoint, To: "+62811", Text: "InvalidParameter"}, transport.Permanent, "InvalidParameter: details$", 1},
		{transport.Notice{Type: model.SMSEndpoint, To: "+62811", Text: "Throttling"}, transport.Unavailable, "Throttling$", 1},
		{transport.Notice{Type: model.SMSEndpoint, To: "+62811", Text: "AuthorizationError"}, transport.Unavailable, "AuthorizationError$", 1},
		{transport.Notice{Type: model.SMSEndpoint, To: "13800000000"}, transport.Permanent, "country code", 0},
		{transport.Notice{Type: model.MobileEndpoint, To: "other"}, transport.Unavailable, "--mobile-apps", 0},
		{transport.Notice{Type: model.MobileEndpoint, To: "shop", Target: "ALL"}, transport.Permanent, "must be DEVICE", 0},
		{transport.Notice{Type: model.MobileEndpoint, To: "all", Target: "ACCOUNT", TargetValue: "ann"}, transport.Permanent, "must be ALL", 0},
	} {
		failure := transport.AsFailure(publisher.Send(t.Context(), &test.notice))
		require.NotNil(t, failure)
		assert.Regexp(t, test.words, failure.Reason)
		assert.Equal(t, test.fault, failure.Fault, test.words)
		assert.Equal(t, test.calls, calls.Swap(0), test.words)
	}

	_, err = sns.New(config(server.URL), []string{"shop"})
	require.ErrorContains(t, err, "APPKEY=ARN")
}

func TestDeviceThatIsRegisteredAndDisabled(t *testing.T) {
	const device = "arn:aws:sns:us-east-1:1:endpoint/GCM/shop/1"
	for _, mayEnable := range []bool{true, false} {
		var enabled, reached atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			refuse := func(code, message string) {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)
			}
			switch action := r.FormValue("Action"); {
			case action == "CreatePlatformEndpoint":
				refuse("InvalidParameter", "Invalid parameter: Token Reason: Endpoint "+device+" already exists with the same Token, but different attributes.")
			case action == "SetEndpointAttributes" && !mayEnable:
				refuse("AuthorizationError", "no")
			case action == "SetEndpointAttributes":
				enabled.Store(r.FormValue("EndpointArn") == device && r.FormValue("Attributes.entry.1.value") == "true")
			case !enabled.Load():
				refuse("EndpointDisabled", "Endpoint is disabled")
			default:
				reached.Store(r.FormValue("TargetArn") == device)
				fmt.Fprint(w, "<PublishResponse><PublishResult/></PublishResponse>")
			}
		}))
		t.Cleanup(server.Close)
		publisher, err := sns.New(config(server.URL), []string{"shop=arn:aws:sns:us-east-1:1:app/GCM/shop"})
		require.NoError(t, err)
		err = publisher.Send(t.Context(), &transport.Notice{Type: model.MobileEndpoint, To: "shop", Target: "DEVICE", TargetValue: "token"})
		assert.Equal(t, mayEnable, reached.Load())
		if mayEnable {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, "sns:SetEndpointAttributes")
			assert.Equal(t, transport.Permanent, transport.AsFailure(err).Fault)
		}
	}
}
