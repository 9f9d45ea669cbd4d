package rest

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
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
		out.Messages[i] = wire.Sent{
			ID: sent.ID, Offset: translate.OffsetIn(&drafts[i].Content, sent.Offset), Receipt: sent.Receipt, Duplicate: sent.Duplicate,
		}
	}
	return out, err
}

func cancel(c *call, in *wire.Receipts) (wire.Results, error) {
	return showResults(c.broker.Cancel(c.Context(), c.who, c.ref(), in.Receipts))
}

func receive(c *call, in *wire.Receive) (wire.Received, error) {
	if err := translate.CheckFilter(in.Filter, c.storedFilter); err != nil {
		return wire.Received{}, err
	}
	ref := c.ref()
	deliveries, err := c.broker.Receive(c.Context(), c.who, ref, broker.ReceiveOptions{
		Max: in.Max, Wait: model.Seconds(in.WaitSeconds), Visibility: model.Seconds(in.VisibilitySeconds),
		OnePerKey: in.OnePerKey, Filter: translate.ReadFilter(in.Filter),
		LiteTopics: in.LiteTopics, Consumer: in.Consumer, NeedsSet: true,
	})
	out := wire.Received{Messages: convert(deliveries, translate.Message)}
	if err != nil || ref.Kind != model.GroupKind || in.Consumer == "" {
		return out, err
	}
	lite, err := c.broker.Groups.ConsumerSet(c.Context(), c.who, ref.Topic, ref.Name, in.Consumer)
	out.LostLiteTopics = lite.Lost
	if len(deliveries) > 0 {
		// They are leased, so they go out even without the news of what was lost.
		return out, nil
	}
	return out, err
}

func ack(c *call, in *wire.Receipts) (wire.Results, error) {
	return showResults(c.broker.Ack(c.Context(), c.who, c.ref(), in.Receipts))
}

func extend(c *call, in *wire.Extend) (_ wire.Results, err error) {
	ref, extension := c.ref(), broker.Extension{Backoff: in.Backoff, Refund: in.Untried}
	translate.SetSeconds(&extension.Visibility, in.VisibilitySeconds)
	if in.Untried && (in.Backoff || extension.Visibility != 0) {
		return wire.Results{}, invalid("untried hands messages back at once: leave out backoff and visibilitySeconds")
	}
	if in.VisibilitySeconds == nil && !in.Backoff && !in.Untried {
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
	return wire.Results{Results: convert(results, func(r broker.Result) wire.Result {
		if r.Err != nil {
			return wire.Result{Code: model.CodeOf(r.Err), Detail: r.Err.Error()}
		}
		return wire.Result{OK: true, Receipt: r.Receipt, VisibleAt: r.Visible.UTC()}
	})}, err
}

func browse(dead bool) func(*call) (wire.Page[wire.Message], error) {
	return func(c *call) (wire.Page[wire.Message], error) {
		page, err := c.messagePage()
		if err != nil {
			return wire.Page[wire.Message]{}, err
		}
		ref := c.ref()
		ref.Dead = dead
		deliveries, next, err := c.broker.Inspector.Browse(c.Context(), c.who, ref, page)
		return wire.Page[wire.Message]{Items: convert(deliveries, translate.Message), NextCursor: next}, err
	}
}

func purge(c *call, in *wire.Purge) (none, error) {
	ref := c.ref()
	ref.Dead = in.DeadLetters
	return none{}, c.broker.Backlogs.Purge(c.Context(), c.who, ref)
}

func redrive(c *call, in *wire.Redrive) (wire.Progress, error) {
	// A script whose search found nothing must not redrive everything.
	if in.MessageIDs != nil && len(in.MessageIDs) == 0 {
		return wire.Progress{}, invalid("messageIds is empty: name some, or leave it out to redrive all")
	}
	if in.MessageIDs != nil {
		results, err := c.broker.Backlogs.RedriveMessages(c.Context(), c.who, c.ref(), in.MessageIDs)
		return wire.Progress{Messages: results.Messages, Done: true}, err
	}
	progress, err := c.broker.Backlogs.Redrive(c.Context(), c.who, c.ref())
	return wire.Progress{Messages: progress.Messages, Done: progress.Done}, err
}

func replay(c *call, in *wire.Replay) (wire.Progress, error) {
	progress, err := c.broker.Backlogs.Replay(c.Context(), c.who, c.ref(), backlog.Range(*in))
	return wire.Progress{Messages: progress.Messages, Done: progress.Done}, err
}
