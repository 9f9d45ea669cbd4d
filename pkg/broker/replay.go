package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// clockAllowance is how far a caller's clock may be ahead.
const clockAllowance = time.Minute

// Replay chooses messages from a topic's log: those published from From up to, but not including,
// To (zero is now), and if LiteTopic is set only its messages, from FromOffset on.
type Replay struct {
	From       time.Time `json:"from,omitzero"`
	To         time.Time `json:"to,omitzero"`
	LiteTopic  string    `json:"liteTopic,omitempty"`
	FromOffset int64     `json:"fromOffset,omitempty"`
}

func (r *Replay) complete(topic *model.Topic, now time.Time) error {
	if !r.To.IsZero() && !r.From.Before(r.To) {
		return model.Errorf(model.InvalidArgument, "the replay's start must be before its end")
	}
	end := now.Add(time.Millisecond)
	// Publish times are whole milliseconds. Finer bounds would leave messages between ranges that meet.
	r.To = model.Earlier(cmp.Or(r.To, end), end).Truncate(time.Millisecond).UTC()
	r.From = model.Earlier(model.Later(r.From, time.Time{}), r.To).Truncate(time.Millisecond).UTC()
	switch {
	case r.LiteTopic == "" && (r.From.IsZero() || r.FromOffset != 0):
		return model.Errorf(model.InvalidArgument, "a replay needs a start time, or a Lite topic and an offset in it")
	case r.LiteTopic == "":
		return nil
	case topic.Type != model.LiteTopic:
		return notLite(topic)
	case r.FromOffset < 0:
		return model.Errorf(model.InvalidArgument, "an offset cannot be negative")
	}
	return model.CheckLiteTopic(r.LiteTopic)
}

// Replay delivers again, to a group or subscription, the logged messages that its filter passes.
// A delayed message that is not due yet is left to come by itself.
func (b *Broker) Replay(ctx context.Context, who model.Caller, ref model.Ref, replay Replay) (Progress, error) {
	if ref.Kind == model.QueueKind || ref.Dead {
		return Progress{}, unsuited(ref)
	}
	if now := b.now(); replay.From.After(now.Add(clockAllowance)) {
		return Progress{}, model.Errorf(model.InvalidArgument, "the replay's start is in the future: it is now %s", now.UTC().Format(time.RFC3339))
	}
	src, err := b.openToFeed(ctx, who, ref)
	if err == nil {
		err = replay.complete(src.topic, b.now())
	}
	if err != nil {
		return Progress{}, err
	}
	return b.startJob(ctx, who, &src, job{Replay: &replay})
}

func (b *Broker) replayStep(ctx context.Context, src *source, j *job) (messages int, next string, err error) {
	replay, now := j.Replay, b.now()
	entries, next, err := b.store.ReadLog(ctx, now, store.LogRead{
		Log: src.topic.ID, From: model.Later(replay.From, model.Earliest), To: replay.To, Key: replay.LiteTopic, FromOffset: replay.FromOffset,
		Page: store.Page{Cursor: j.Cursor, Limit: jobPage, MaxBytes: model.MaxBytesBack},
	})
	if err != nil {
		return 0, "", err
	}
	var wanted model.Filter
	if src.group != nil {
		wanted = src.group.Filter
	} else {
		wanted = src.subscription.Filter
	}
	held, err := b.deliverable(ctx, src.topic, entries, wanted, nil)
	if err != nil {
		return 0, "", err
	}
	var items []store.Item
	for i := range held {
		message := held[i].Message
		if message.Sent.Before(replay.From) || !message.Sent.Before(replay.To) || message.Due.After(j.ID.Time()) {
			continue
		}
		items = append(items, src.again(held[i].ID.Derive(j.ID), message, now))
	}
	return len(items), next, b.appendRepeatably(ctx, items)
}

// deliverable opens the log entries that wanted passes and that are not in except, less those that were
// cancelled or whose Lite topic has lapsed.
func (b *Broker) deliverable(
	ctx context.Context, topic *model.Topic, logged []store.LogEntry, wanted model.Filter, except []model.Coverage,
) ([]lane.Held, error) {
	entries := make([]store.Entry, len(logged))
	for i, entry := range logged {
		entries[i] = store.Entry{Ref: entry.Ref, Payload: entry.Payload}
	}
	held, err := lane.Open(entries)
	if err != nil {
		return nil, err
	}
	unwanted := func(h *lane.Held) (bool, error) {
		if passes, err := matches(wanted, &h.Message); !passes {
			return true, err
		}
		for _, had := range except {
			if h.Message.Sent.Before(had.From) || !h.Message.Sent.Before(had.To) {
				continue
			}
			if routed, err := matches(had.Filter, &h.Message); routed || err != nil {
				return true, err
			}
		}
		return b.wasCancelled(ctx, topic, h.ID, &h.Message)
	}
	_, held = split(held, func(h *lane.Held) (skip bool) {
		if err == nil {
			skip, err = unwanted(h)
		}
		return skip
	})
	if err != nil {
		return nil, err
	}
	_, held, err = b.splitLapsed(ctx, topic, held)
	return held, err
}

func (b *Broker) appendRepeatably(ctx context.Context, items []store.Item) error {
	if len(items) == 0 {
		return nil
	}
	now := b.now()
	for i := range items {
		items[i].RepeatUntil = now.Add(lane.RepeatWindow)
	}
	return b.store.Append(ctx, now, items)
}
