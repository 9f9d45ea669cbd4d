package backlog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// clockSlack is how far a caller's clock may be ahead.
	clockSlack = time.Minute
	// CountReplay reads so many steps of a replay, and fewer where reads are billed.
	countedSteps, sharedCountedSteps = 20, 2
)

// Range chooses messages from a topic's log: those published from From up to, but not including,
// To (zero is now), and if LiteTopic is set only its messages, from FromOffset on.
type Range struct {
	From       time.Time `json:"from,omitzero"`
	To         time.Time `json:"to,omitzero"`
	LiteTopic  string    `json:"liteTopic,omitempty"`
	FromOffset int64     `json:"fromOffset,omitempty"`
	// SkipWaiting leaves out the messages that are still in the backlog from their publish.
	SkipWaiting bool `json:"skipWaiting,omitempty"`
}

func (r *Range) checkStart(now time.Time) error {
	if r.From.After(now.Add(clockSlack)) {
		return model.Errorf(model.InvalidArgument, "the replay's start is in the future: it is now %s", now.UTC().Format(time.RFC3339))
	}
	return nil
}

func (r *Range) complete(topic *model.Topic, now time.Time) error {
	if !r.To.IsZero() && !r.From.Before(r.To) {
		return model.Errorf(model.InvalidArgument, "the replay's start must be before its end")
	}
	end := now.Add(time.Millisecond)
	// Publish times are whole milliseconds. Finer bounds would leave messages between ranges that meet.
	r.To = model.Earlier(cmp.Or(r.To, end), end).Truncate(time.Millisecond).UTC()
	r.From = model.Earlier(model.Later(r.From, time.Time{}), r.To).Truncate(time.Millisecond).UTC()
	switch {
	case r.LiteTopic == "" && (r.From.IsZero() || r.FromOffset != 0):
		return model.Errorf(model.InvalidArgument, "a replay needs a start time, message ids, or a Lite topic and an offset in it")
	case r.LiteTopic == "":
		return nil
	case r.FromOffset < 0:
		return model.Errorf(model.InvalidArgument, "an offset cannot be negative")
	}
	return cmp.Or(topic.CheckLite(), model.CheckLiteTopic(r.LiteTopic))
}

// Replay delivers again, to a group or subscription, the logged messages that its filter passes.
// A delayed message keeps its due time, and gets no second copy while its first is still waiting.
func (b *Backlogs) Replay(ctx context.Context, who model.Caller, ref model.Ref, chosen Range) (agenda.Progress, error) {
	src, err := b.openToReplay(ctx, who, ref)
	if err = cmp.Or(chosen.checkStart(b.dir.Now()), err); err != nil {
		return agenda.Progress{}, err
	}
	job, err := b.ReplayJob(who, &src, chosen)
	if err != nil {
		return agenda.Progress{}, err
	}
	return b.dir.Jobs.Start(ctx, job)
}

// CountReplay returns how many messages Replay would deliver. Unless whole is set, there are more
// that it did not look at.
func (b *Backlogs) CountReplay(ctx context.Context, who model.Caller, ref model.Ref, chosen Range) (messages int, whole bool, err error) {
	src, err := b.openToReplay(ctx, who, ref)
	if err != nil {
		return 0, false, err
	}
	now := b.dir.Now()
	if err := cmp.Or(chosen.checkStart(now), chosen.complete(src.Topic, now)); err != nil {
		return 0, false, err
	}
	steps, cursor := countedSteps, ""
	if b.dir.Catalog.Shared() {
		steps = sharedCountedSteps
	}
	for range steps {
		wanted, next, err := chosen.read(ctx, b.dir, &src, cursor)
		messages += len(wanted)
		if err != nil || next == "" {
			return messages, true, err
		}
		cursor = next
	}
	return messages, false, nil
}

// ReplayJob returns a replay that has not been started. It does not check the caller's role.
func (b *Backlogs) ReplayJob(who model.Caller, src *resource.Source, chosen Range) (*agenda.Job, error) {
	if err := chosen.complete(src.Topic, b.dir.Now()); err != nil {
		return nil, err
	}
	return b.dir.NewFeedingJob(who, src, &replay{Range: chosen, dir: b.dir}), nil
}

// ReplayMessages is Replay for the messages with the given ids.
func (b *Backlogs) ReplayMessages(ctx context.Context, who model.Caller, ref model.Ref, ids []string) (Results, error) {
	src, err := b.openToReplay(ctx, who, ref)
	if err != nil {
		return Results{}, err
	}
	search, err := b.dir.NewSearch(ids)
	if err == nil {
		err = search.InLog(ctx, &src)
	}
	if err != nil {
		return Results{}, err
	}
	logged := search.Parts[0].Entries
	slices.SortFunc(logged, func(x, y lane.Entry) int { return x.ID.Compare(y.ID) })
	wanted, err := Deliverable(ctx, b.dir, src.Topic, logged, src.Filter(), nil)
	if err != nil {
		return Results{}, err
	}
	messages, err := deliverAgain(ctx, b.dir, &src, wanted, model.NewID(b.dir.Now()))
	return results(search, messages, func(e *lane.Entry) error {
		if contains(wanted, e) {
			return nil
		}
		return model.Errorf(model.InvalidArgument, "the %s's filter does not pass this message, or its Lite topic has expired", ref.Kind)
	}), err
}

func contains(entries []lane.Entry, wanted *lane.Entry) bool {
	return slices.ContainsFunc(entries, func(e lane.Entry) bool { return e.ID == wanted.ID })
}

func (b *Backlogs) openToReplay(ctx context.Context, who model.Caller, ref model.Ref) (resource.Source, error) {
	if ref.Kind == model.QueueKind || ref.Dead {
		return resource.Source{}, ref.Unsuited()
	}
	return b.openToFeed(ctx, who, ref)
}

// replay is the work of a replay job.
type replay struct {
	Range
	dir *resource.Directory
}

func (*replay) Kind() string  { return "replay" }
func (*replay) Title() string { return "replay" }

func (r *replay) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	src, err := r.dir.OpenFor(ctx, job)
	if err == nil {
		err = bindFed(job, &src)
	}
	if err != nil {
		return agenda.Step{}, err
	}
	wanted, next, err := r.read(ctx, r.dir, &src, job.Cursor)
	if err != nil {
		return agenda.Step{}, err
	}
	messages, err := deliverAgain(ctx, r.dir, &src, wanted, job.ID)
	if err != nil {
		return agenda.Step{}, err
	}
	job.Cursor = next
	return agenda.Step{Messages: messages, Done: next == ""}, nil
}

// read returns the messages that one step of the replay delivers.
func (r *Range) read(ctx context.Context, dir *resource.Directory, src *resource.Source, cursor string) (wanted []lane.Entry, next string, err error) {
	logged, next, err := dir.Lanes.LogOf(src.Topic).Read(ctx, store.LogRead{
		From: model.Later(r.From, model.Earliest), To: r.To, Key: r.LiteTopic, FromOffset: r.FromOffset, Page: StepPage(cursor),
	})
	if err != nil {
		return nil, "", err
	}
	// A read by offset takes no notice of the times.
	logged = slices.DeleteFunc(logged, func(e lane.Entry) bool { return e.Message.Sent.Before(r.From) || !e.Message.Sent.Before(r.To) })
	wanted, err = Deliverable(ctx, dir, src.Topic, logged, src.Filter(), nil)
	if err == nil && r.SkipWaiting {
		wanted, err = notWaiting(ctx, src, wanted)
	}
	return wanted, next, err
}

// notWaiting returns the logged messages whose first copy has left the backlog of src, or never was in it.
func notWaiting(ctx context.Context, src *resource.Source, logged []lane.Entry) (missing []lane.Entry, err error) {
	waiting, err := src.Backlog.Holds(ctx, logged)
	if err != nil {
		return nil, err
	}
	for i := range logged {
		if !waiting[i] {
			missing = append(missing, logged[i])
		}
	}
	return missing, nil
}

// deliverAgain puts logged messages in the backlog of src for the replay with the given ID, and
// returns how many it added.
func deliverAgain(ctx context.Context, dir *resource.Directory, src *resource.Source, logged []lane.Entry, replay model.ID) (int, error) {
	delayed, due := lane.Split(logged, func(e *lane.Entry) bool {
		return e.Message.Due.After(e.Message.Sent) && e.Message.Due.After(replay.Time())
	})
	missing, err := notWaiting(ctx, src, delayed)
	if err != nil {
		return 0, err
	}
	if len(due)+len(missing) == 0 {
		return 0, nil
	}
	return len(due) + len(missing), dir.Feed(ctx, src, func() error {
		// Copies that keep their own IDs can still be cancelled by the sender's receipt.
		return dir.Lanes.LogOf(src.Topic).Replay(ctx, src.Backlog, missing, due, replay)
	})
}

// Deliverable returns the logged messages that wanted passes and that are not in except, less those
// whose Lite topic has expired.
func Deliverable(
	ctx context.Context, dir *resource.Directory, topic *model.Topic, logged []lane.Entry, wanted model.Filter, except []model.Coverage,
) (chosen []lane.Entry, err error) {
	for i := range logged {
		passes, err := passesOnly(&logged[i].Message, wanted, except)
		if err != nil {
			return nil, err
		}
		if passes {
			chosen = append(chosen, logged[i])
		}
	}
	_, chosen, err = dir.Lite.SplitLapsed(ctx, topic, chosen)
	return chosen, err
}

func passesOnly(message *model.Message, wanted model.Filter, except []model.Coverage) (bool, error) {
	for _, had := range except {
		if message.Sent.Before(had.From) || !message.Sent.Before(had.To) {
			continue
		}
		if routed, err := filter.Passes(had.Filter, &message.Content); routed || err != nil {
			return false, err
		}
	}
	return filter.Passes(wanted, &message.Content)
}
