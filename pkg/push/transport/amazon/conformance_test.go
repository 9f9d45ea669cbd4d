//go:build conformance

package amazon_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/mototest"
)

func TestConformanceMessagesReachAFIFOQueueOnMotoInOrder(t *testing.T) {
	moto := mototest.Start(t)
	queues := sqs.NewFromConfig(config(moto), func(o *sqs.Options) { o.Region = "eu-west-1" })
	b := newBroker(t, moto)
	require.NoError(t, subscribe(t, b, root, queue))
	assert.Contains(t, publish(t, b, "early")["early"], "SQS answered")

	made, err := queues.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("jobs.fifo"), Attributes: map[string]string{"FifoQueue": "true"}})
	require.NoError(t, err)
	assert.Contains(t, publish(t, b, "1", "", "2", "2")[""], "no empty body")
	out, err := queues.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{
		QueueUrl: made.QueueUrl, MaxNumberOfMessages: 10, MessageAttributeNames: []string{"All"},
	})
	require.NoError(t, err)
	var bodies []string
	for _, m := range out.Messages {
		bodies = append(bodies, *m.Body)
		assert.Equal(t, "png", *m.MessageAttributes["kurir-tag"].StringValue)
	}
	assert.Equal(t, []string{"1", "2", "2"}, bodies)
}
