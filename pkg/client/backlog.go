package client

import (
	"context"
	"errors"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Backlog is the part of a queue, group or subscription that holds messages and dead letters.
type Backlog struct{ of place }

// Messages lists the backlog, in any state, without leasing it.
func (b Backlog) Messages(options BrowseOptions) List[wire.Message] {
	return browse[wire.Message](b.of.at("/messages"), options)
}

// DeadLetters lists the dead letters.
func (b Backlog) DeadLetters(options BrowseOptions) List[wire.Message] {
	return browse[wire.Message](b.of.at("/dead-letters"), options)
}

// Redrive moves dead letters back to the backlog: up to 100 by their ids or, if MessageIDs is nil, all.
func (b Backlog) Redrive(ctx context.Context, redrive wire.Redrive) (wire.Progress, error) {
	return act(ctx, b.of.at("/redrive"), &redrive, redrive.MessageIDs)
}

// Purge deletes the backlog or the dead letters. Given MessageIDs it deletes only those, and its
// error joins the failures that PurgeMessages would return one by one.
func (b Backlog) Purge(ctx context.Context, purge wire.Purge) error {
	progress, err := act(ctx, b.of.at("/purge"), &purge, purge.MessageIDs)
	for _, result := range progress.Results {
		err = errors.Join(err, result.Err())
	}
	return err
}

// PurgeMessages deletes 1 to 100 messages by their ids, and returns a result for each.
func (b Backlog) PurgeMessages(ctx context.Context, purge wire.Purge) (wire.Progress, error) {
	if purge.MessageIDs == nil {
		purge.MessageIDs = []string{} // the server refuses this, and would take nil for all
	}
	return act(ctx, b.of.at("/purge"), &purge, purge.MessageIDs)
}

// Replayer is the part of a group or subscription that reads its topic's log.
type Replayer struct{ into place }

// Replay delivers again the logged messages that the filter of the group or subscription passes.
func (r Replayer) Replay(ctx context.Context, replay wire.Replay) (wire.Progress, error) {
	return act(ctx, r.into.at("/replay"), &replay, replay.MessageIDs)
}

// Retry makes waiting retries due now: up to 100 by their ids or, if MessageIDs is nil, all.
func (s Subscription) Retry(ctx context.Context, retry wire.Retry) (wire.Progress, error) {
	return act(ctx, s.place.at("/retry"), &retry, retry.MessageIDs)
}

func act(ctx context.Context, to place, body any, ids []string) (wire.Progress, error) {
	progress, err := post[wire.Progress](ctx, to, body, onlyOnce)
	progress.Results, err = oneEach(progress.Results, len(ids), err)
	return progress, err
}

// Jobs lists the running jobs on resources that the key reaches, oldest first.
func (c *Client) Jobs() List[wire.Job] { return newList[wire.Job](c.at("/jobs"), 0, "", "") }

// StopJob ends a job after the step that is under way. What it has done stays done.
func (c *Client) StopJob(ctx context.Context, id string) error {
	return c.at("/jobs").named(id).delete(ctx)
}
