package serverless

import (
	"context"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/kurir-mq/kurir/pkg/model"
)

// maxSubject is the longest subject that SNS takes. It must be ASCII, as names are.
const maxSubject = 99

// alarm returns what passes events on to the stack's alarm topic, or nil if nobody gets its mail.
func (h *Host) alarm() func(context.Context, *model.Event) error {
	topic := os.Getenv("KURIR_ALARM_TOPIC")
	if topic == "" {
		return nil
	}
	client := sns.NewFromConfig(h.aws)
	return func(ctx context.Context, event *model.Event) error {
		subject := event.Subject()
		_, err := client.Publish(ctx, &sns.PublishInput{
			TopicArn: &topic, Subject: new(subject[:min(len(subject), maxSubject)]), Message: new(event.Letter()),
		})
		return err
	}
}
