package rest

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func send(c *call, in *wire.Batch) (out wire.SentBatch, err error) {
	drafts, traceParent := make([]model.Draft, len(in.Messages)), c.traceParent()
	for i := range drafts {
		if drafts[i], err = translate.ReadDraft(&in.Messages[i], traceParent); err != nil {
			return out, invalid("message %d of %d: %v; none was stored", i+1, len(drafts), err)
		}
	}
	ref, store := c.ref(), c.broker.Send
	if ref.Kind == model.TopicKind {
		store = c.broker.Publish
	}
	results, err := store(c.Context(), c.who, ref.Name, drafts, broker.AllOrNone)
	out.Messages = make([]wire.Sent, len(results))
	for i, sent := range results {
		out.Messages[i] = wire.Sent{ID: sent.ID, Receipt: sent.Receipt, Held: sent.Held, Duplicate: sent.Duplicate}
		if !sent.Held {
			out.Messages[i].Offset = translate.OffsetIn(&drafts[i].Content, sent.Offset)
		}
	}
	return out, err
}

func cancel(c *call, in *wire.Receipts) (wire.Results, error) {
	return showResults(c.broker.Cancel(c.Context(), c.who, c.ref(), in.Receipts))
}

func receive(c *call, in *wire.Receive) (out wire.Received, err error) {
	if err := translate.CheckFilter(in.Filter, c.storedFilter); err != nil {
		return out, err
	}
	ref, options := c.ref(), broker.ReceiveOptions{
		Max: in.Max, Wait: model.Seconds(in.WaitSeconds), Visibility: model.Seconds(in.VisibilitySeconds),
		OnePerKey: in.OnePerKey, Filter: translate.ReadFilter(in.Filter),
		LiteTopics: in.LiteTopics, Consumer: in.Consumer, NeedsSet: true,
	}
	var acks []broker.Result
	var deliveries []model.Delivery
	if len(in.Ack) > 0 {
		acks, deliveries, err = c.broker.AckAndReceive(c.Context(), c.who, ref, in.Ack, options)
	} else {
		deliveries, err = c.broker.Receive(c.Context(), c.who, ref, options)
	}
	out = wire.Received{Messages: convert(deliveries, translate.Message), AckResults: convert(acks, showResult)}
	if err != nil || ref.Kind != model.GroupKind || in.Consumer == "" {
		return out, err
	}
	lite, err := c.broker.Groups.ConsumerSet(c.Context(), c.who, ref.Topic, ref.Name, in.Consumer)
	out.LostLiteTopics = lite.Lost
	if len(deliveries) > 0 || len(acks) > 0 {
		// What was leased or deleted must be told, even without the list of lost Lite topics.
		return out, nil
	}
	return out, err
}

func ack(c *call, in *wire.Receipts) (wire.Results, error) {
	return showResults(c.broker.Ack(c.Context(), c.who, c.ref(), in.Receipts))
}

func extend(c *call, in *wire.Extend) (_ wire.Results, err error) {
	ref, extension := c.ref(), broker.Extension{Failed: in.Failed, Backoff: in.Backoff, Refund: in.Untried}
	translate.SetSeconds(&extension.Visibility, in.VisibilitySeconds)
	if in.Untried && (in.Failed || in.Backoff || extension.Visibility != 0) {
		return wire.Results{}, invalid("untried hands messages back at once: leave out failed, backoff and visibilitySeconds")
	}
	if in.VisibilitySeconds == nil && !in.Failed && !in.Backoff && !in.Untried {
		if extension.Visibility, err = c.usualVisibility(ref); err != nil {
			return wire.Results{}, err
		}
	}
	return showResults(c.broker.Extend(c.Context(), c.who, ref, in.Receipts, extension))
}

func (c *call) usualVisibility(ref model.Ref) (time.Duration, error) {
	if ref.Kind != model.QueueKind {
		return model.DefaultVisibility, nil
	}
	queue, err := c.broker.Queue(c.Context(), c.who, ref.Name)
	if err != nil {
		return 0, err
	}
	return queue.Visibility, nil
}

func showResults(results []broker.Result, err error) (wire.Results, error) {
	return wire.Results{Results: convert(results, showResult)}, err
}

func showResult(r broker.Result) wire.Result {
	shown := status.Result(r.Err)
	shown.Receipt, shown.VisibleAt = r.Receipt, r.Visible.UTC()
	return shown
}

func browse(dead bool) func(*call) (wire.Page[wire.Message], error) {
	return listMessages(func(in *inspect.Inspector, ctx context.Context, who model.Caller, ref model.Ref, page inspect.MessagePage) ([]model.Delivery, string, error) {
		ref.Dead = dead
		return in.Browse(ctx, who, ref, page)
	})
}
