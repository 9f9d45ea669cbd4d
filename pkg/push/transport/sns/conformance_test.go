//go:build conformance

package sns_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssns "github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/push/transport/sns"
	"github.com/kurir-mq/kurir/test/rig/mototest"
)

type motoState struct {
	SNS struct {
		SMS []struct {
			Phone   string `json:"phone_number"`
			Message string
		}
		PlatformEndpoint []struct {
			Token    string
			Messages map[string]string
		}
		Topic []struct {
			Sent [][]any `json:"sent_notifications"`
		}
	}
}

func TestConformanceSMSAndMobilePushesReachMoto(t *testing.T) {
	ctx, root, moto := t.Context(), brokertest.Root, mototest.Start(t)
	client := awssns.NewFromConfig(config(moto))
	app, err := client.CreatePlatformApplication(ctx, &awssns.CreatePlatformApplicationInput{
		Name: aws.String("shop"), Platform: aws.String("GCM"), Attributes: map[string]string{"PlatformCredential": "test"},
	})
	require.NoError(t, err)
	everybody, err := client.CreateTopic(ctx, &awssns.CreateTopicInput{Name: aws.String("everybody")})
	require.NoError(t, err)
	publisher, err := sns.New(config(moto), []string{"shop=" + *app.PlatformApplicationArn, "all=" + *everybody.TopicArn})
	require.NoError(t, err)

	provider := endpoint.Provider{Sender: publisher, Accounts: []string{root.Account}}
	b := brokertest.New(t, func(c *broker.Config) { c.Push.SMS, c.Push.Mobile = provider, provider })
	_, _, err = b.PutTemplate(ctx, root, "otp", "Kode ${code}")
	require.NoError(t, err)
	deliver := func(topic, endpoint, element, attributes string) {
		_, _, err := b.PutTopic(ctx, root, topic, broker.Upsert, func(*model.TopicSettings) {})
		require.NoError(t, err)
		_, _, err = b.PutSubscription(ctx, root, broker.SubscriptionPut{
			Topic: topic, Name: "s", Defaults: model.WebhookSubscriptionDefaults(),
			Edit: func(s *model.SubscriptionSettings) { s.Endpoint, s.Timeout = endpoint, model.MaxPushTimeout },
		})
		require.NoError(t, err)
		content := model.Content{Body: []byte("Diskon"), Attributes: map[string]string{element: attributes}}
		_, err = b.Publish(ctx, root, topic, []model.Draft{{Content: content}}, broker.AllOrNone)
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			counts, err := b.Inspector.Count(ctx, root, model.SubscriptionRef(topic, "s"))
			return err == nil && counts.Total() == 0
		}, time.Minute, 20*time.Millisecond)
	}
	deliver("sms", "sms:directsms:anonymous", "DirectSMS",
		`{"FreeSignName":"Toko","TemplateCode":"otp","Receiver":"+628111111111,+628222222222","SmsParams":"{\"code\":\"42\"}"}`)
	deliver("device", "push:shop", "Push", `{"Target":"DEVICE","TargetValue":"token-1","Title":"Halo"}`)
	deliver("device", "push:shop", "Push", `{"Target":"DEVICE","TargetValue":"token-1","Title":"Halo"}`)
	deliver("all", "push:all", "Push", `{"Target":"ALL"}`)

	response, err := http.Get(moto + "/moto-api/data.json")
	require.NoError(t, err)
	defer response.Body.Close()
	var state motoState
	require.NoError(t, json.NewDecoder(response.Body).Decode(&state))
	texts := map[string]string{}
	for _, sms := range state.SNS.SMS {
		texts[sms.Phone] += sms.Message
	}
	assert.Equal(t, map[string]string{"+628111111111": "Kode 42", "+628222222222": "Kode 42"}, texts)
	require.Len(t, state.SNS.Topic, 1)
	assert.Len(t, state.SNS.Topic[0].Sent, 1)
	require.Len(t, state.SNS.PlatformEndpoint, 1)
	device := state.SNS.PlatformEndpoint[0]
	assert.Equal(t, "token-1", device.Token)
	require.Len(t, device.Messages, 2)
	var platforms map[string]string
	require.NoError(t, json.Unmarshal([]byte(slices.Collect(maps.Values(device.Messages))[0]), &platforms))
	assert.JSONEq(t, `{"notification":{"title":"Halo","body":"Diskon"}}`, platforms["GCM"])
	assert.JSONEq(t, `{"aps":{"alert":{"title":"Halo","body":"Diskon"}}}`, platforms["APNS"])

	refused := transport.AsFailure(publisher.Send(ctx, &transport.Notice{Type: model.SMSEndpoint, To: "+0000000", Text: "a"}))
	require.NotNil(t, refused)
	assert.Equal(t, transport.Permanent, refused.Fault, refused.Reason)
}
