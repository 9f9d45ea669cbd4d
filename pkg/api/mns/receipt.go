package mns

import (
	"context"
	"net/http"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

var errNoReceipt = missingReceipt.errorf("the request has no %s", receiptHandle)

func (c *call) deleteMessage(ctx context.Context) error {
	receipt := c.query[receiptHandle]
	if receipt == "" {
		return errNoReceipt
	}
	results, err := c.host.Broker.Ack(ctx, c.who, model.QueueRef(c.name), []string{receipt})
	if err != nil {
		return err
	}
	return results[0].Err
}

func (c *call) batchDeleteMessage(ctx context.Context) error {
	if !c.lacks(receiptHandle) {
		return invalidArgument.errorf("give receipt handles in the query or in the body, not in both")
	}
	items, err := c.document.items(receiptHandle, 1, maxBatch)
	if err != nil {
		return err
	}
	receipts := make([]string, len(items))
	for i, item := range items {
		if receipts[i], err = item.word(); err != nil {
			return err
		}
	}
	results, err := c.host.Broker.Ack(ctx, c.who, model.QueueRef(c.name), receipts)
	if err != nil {
		return err
	}
	for i := range results {
		if results[i].Err == nil {
			continue
		}
		if c.status == http.StatusNoContent {
			c.reply(http.StatusNotFound, "Errors")
		}
		c.out.open("Error")
		c.entryError(results[i].Err)
		c.out.text(receiptHandle, receipts[i])
		c.out.close("Error")
	}
	return nil
}

func (c *call) changeVisibility(ctx context.Context) error {
	receipt := c.query[receiptHandle]
	if receipt == "" {
		return errNoReceipt
	}
	if c.query[visibilityTimeout] == "" {
		return missingVisibility.errorf("the request has no %s", visibilityTimeout)
	}
	seconds, err := c.parameter(visibilityTimeout, 1, maxVisibility)
	if err != nil {
		return err
	}
	results, err := c.host.Broker.Extend(ctx, c.who, model.QueueRef(c.name), []string{receipt},
		broker.Extension{Visibility: model.Seconds(seconds)})
	if err != nil {
		return err
	}
	if results[0].Err != nil {
		return results[0].Err
	}
	c.reply(http.StatusOK, "ChangeVisibility")
	c.out.text(receiptHandle, results[0].Receipt)
	c.out.number("NextVisibleTime", results[0].Visible.UnixMilli())
	return nil
}
