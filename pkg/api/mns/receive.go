package mns

import (
	"context"
	"encoding/base64"
	"net/http"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// parameter returns a number from the query, or low if it is not there.
func (t *target) parameter(name string, low, high int64) (int64, error) {
	if t.lacks(name) {
		return low, nil
	}
	return parseNumber(name, t.query[name], low, high)
}

func (c *call) receive(ctx context.Context) error {
	count, err := c.parameter(numOfMessages, 1, maxBatch)
	if err != nil {
		return err
	}
	wait, err := c.parameter(waitSeconds, 0, maxWait)
	if err != nil {
		return err
	}
	return c.deliver(c.host.Broker.Receive(ctx, c.who, model.QueueRef(c.name), broker.ReceiveOptions{
		Max: int(count), Wait: model.Seconds(wait), QueueWait: c.lacks(waitSeconds),
	}))
}

func (c *call) peek(ctx context.Context) error {
	count, err := c.parameter(numOfMessages, 1, maxBatch)
	if err != nil {
		return err
	}
	return c.deliver(c.host.Broker.Inspector.Peek(ctx, c.who, model.QueueRef(c.name), int(count)))
}

func (c *call) deliver(deliveries []model.Delivery, err error) error {
	switch {
	case err != nil:
		return err
	case len(deliveries) == 0:
		return errNoMessage
	case c.lacks(numOfMessages):
		c.reply(http.StatusOK, "Message")
		c.writeDelivery(&deliveries[0])
	default:
		c.reply(http.StatusOK, "Messages")
		for i := range deliveries {
			c.out.open("Message")
			c.writeDelivery(&deliveries[i])
			c.out.close("Message")
		}
	}
	return nil
}

func (c *call) writeDelivery(d *model.Delivery) {
	out := &c.out
	out.text("MessageId", d.ID)
	if d.Receipt != "" {
		out.text("ReceiptHandle", d.Receipt)
		out.number("NextVisibleTime", d.Visible.UnixMilli())
	}
	text := d.Body
	if !carriable(text) || !model.FitsAsText(text) {
		text = base64.StdEncoding.AppendEncode(nil, text)
		out.text("MessageBodyEncoding", base64Encoding)
	}
	out.bodyMD5(text)
	out.bytes("MessageBody", text)
	firstReceived := d.FirstReceived
	if firstReceived.IsZero() {
		firstReceived = d.Sent
	}
	out.number("EnqueueTime", d.Sent.UnixMilli())
	out.number("FirstDequeueTime", firstReceived.UnixMilli())
	out.number("DequeueCount", int64(d.Attempts))
	out.number("Priority", int64(d.Priority))
	out.optional("MessageTag", d.Tag)
	out.optional("MessageGroupId", d.Key())
	if len(d.Properties) > 0 || d.Origin != nil {
		writeProperties(out, c.who.Account, &d.Message)
	}
}
