package mns

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

var queueSettings = settings[model.QueueSettings]{
	elements: []setting[model.QueueSettings]{
		secondsSetting("DelaySeconds", 0, maxDelay, func(s *model.QueueSettings) *time.Duration { return &s.Delay }),
		numberSetting("MaximumMessageSize", model.MinBodyLimit, maxBodyBytes, func(s *model.QueueSettings) *int { return &s.MaxBytes }),
		secondsSetting("MessageRetentionPeriod", minRetention, maxRetention, func(s *model.QueueSettings) *time.Duration { return &s.Retention }),
		secondsSetting("VisibilityTimeout", 1, maxVisibility, func(s *model.QueueSettings) *time.Duration { return &s.Visibility }),
		secondsSetting("PollingWaitSeconds", 0, maxWait, func(s *model.QueueSettings) *time.Duration { return &s.PollingWait }),
		boolSetting("LoggingEnabled", func(s *model.QueueSettings) *bool { return &s.Logging }),
		wordSetting("DeadLetterQueue", func(s *model.QueueSettings) *string { return &s.DeadLetterQueue }),
		numberSetting("MaxReceiveCount", 0, model.MaxAttemptsLimit, func(s *model.QueueSettings) *int { return &s.MaxReceiveCount }).unless("0"),
	},
	// Older Go SDKs send Slices.
	ignored: []string{"QueueName", "QueueURL", "CreateTime", "LastModifyTime", "ActiveMessages", "InactiveMessages", "DelayMessages", "Slices"},
}

func (c *call) createQueue(ctx context.Context) error {
	edit, err := queueSettings.read(c.document, nil)
	if err = cmp.Or(queueKind.checkName(c.name), err); err != nil {
		return err
	}
	_, isNew, err := c.host.Broker.PutQueue(ctx, c.who, c.name, broker.Create, edit)
	return c.created(&queueKind, c.queueURL(c.name), isNew, err)
}

func (c *call) setQueue(ctx context.Context) error {
	queue, err := c.host.Broker.Queue(ctx, c.who, c.name)
	if err != nil {
		return err
	}
	edit, err := queueSettings.read(c.document, &queue.QueueSettings)
	if err != nil {
		return err
	}
	_, _, err = c.host.Broker.PutQueue(ctx, c.who, c.name, broker.Update, edit)
	return err
}

func (c *call) getQueue(ctx context.Context) error {
	queue, err := c.host.Broker.Queue(ctx, c.who, c.name)
	if err != nil {
		return err
	}
	counts, err := c.host.Broker.Inspector.Count(ctx, c.who, model.QueueRef(c.name))
	if err != nil {
		return err
	}
	c.reply(http.StatusOK, queueKind.element)
	c.writeQueue(queue, counts)
	return nil
}

func (c *call) writeQueue(queue *model.Queue, counts model.Counts) {
	c.writeMeta(&queueKind, &queue.Meta)
	queueSettings.write(&c.out, &queue.QueueSettings)
	c.out.number("ActiveMessages", counts.Active)
	c.out.number("InactiveMessages", counts.Inactive)
	c.out.number("DelayMessages", counts.Delayed)
}

func (c *call) deleteQueue(ctx context.Context) error {
	return ignore(model.QueueNotFound, c.host.Broker.DeleteQueue(ctx, c.who, c.name))
}

func (c *call) listQueues(ctx context.Context) error {
	return listing[model.Queue]{
		kind: &queueKind, fetch: c.host.Broker.Queues, write: c.writeQueue,
		url:     func(q *model.Queue) string { return c.queueURL(q.Name) },
		counted: func(q *model.Queue) model.Ref { return model.QueueRef(q.Name) },
	}.serve(ctx, c)
}
