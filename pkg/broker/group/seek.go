package group

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Seek is a place in a Lite topic: Offset messages after its start, or before its end if FromEnd is
// set, and no earlier than Time. The zero value is the start.
type Seek struct {
	Offset  int64
	FromEnd bool
	Time    time.Time
}

// seek makes a group go on from a place in a Lite topic: it clears the line, then replays the rest.
// A line that a consumer is holding cannot be cleared, so its messages come as well.
func (gs *Groups) seek(ctx context.Context, who model.Caller, src *resource.Source, name string, to Seek) error {
	if to.Offset < 0 {
		return model.Errorf(model.InvalidArgument, "an offset cannot be negative")
	}
	rest := backlog.Range{From: to.Time, LiteTopic: name, FromOffset: to.Offset}
	if to.FromEnd {
		end, err := gs.dir.Lanes.LogOf(src.Topic).NextOffset(ctx, name)
		if err != nil {
			return err
		}
		rest.FromOffset = max(end-to.Offset, 0)
	}
	// Whatever is cleared must be replayed, even after a failure or if the caller has hung up.
	clearErr := gs.clearLine(ctx, src.Backlog, name)
	job, err := gs.backlogs.ReplayJob(who, src, rest)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	if _, err = gs.dir.Jobs.Start(ctx, job); err != nil {
		err = gs.dir.Jobs.Schedule(ctx, job, gs.dir.Now())
	}
	return cmp.Or(clearErr, err)
}

func (gs *Groups) clearLine(ctx context.Context, from *lane.Lane, name string) error {
	want := lane.Want{
		Selection: lane.Selection{Keys: store.NewKeySet([]string{name})},
		Max:       model.MaxBatch, MaxBytes: model.MaxBytesBack, Lease: model.DefaultVisibility,
	}
	for started, cleared := gs.dir.Now(), false; !cleared; {
		entries, claimed, err := from.Claim(ctx, want)
		if err != nil {
			return err
		}
		// A busy producer must not keep this going; the replay restores what is cleared after started.
		cleared = claimed == 0 || len(entries) > 0 && entries[len(entries)-1].Message.Sent.After(started)
		if _, err := from.Delete(ctx, entries); err != nil {
			return err
		}
	}
	return nil
}
