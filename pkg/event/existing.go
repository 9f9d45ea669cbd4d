package event

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Format 1 kept no watches. So the task's first turns go once through every backlog, and leave a
// watch for those that hold messages.

// walk is how far that has come. It is the task's progress, and the JSON tags are the stored format.
type walk struct {
	Account string `json:"account,omitempty"`
	Cursor  string `json:"cursor,omitempty"`
	Done    bool   `json:"done,omitempty"`
}

// Start gives the task a turn, so that the backlogs of format 1 are watched even if nothing is sent.
func (e *Events) Start(ctx context.Context) {
	if err := e.dir.Agenda.Wake(ctx, task); err != nil {
		e.dir.Log.WarnContext(ctx, "backlogs from an earlier release may go unwatched until a message is sent", "error", err)
	}
}

// watchExisting takes the walk one page further. It returns the progress, and when to go on.
func (e *Events) watchExisting(ctx context.Context, saved []byte) (progress []byte, next time.Time) {
	var at walk
	if json.Unmarshal(saved, &at) == nil && at.Done {
		return saved, store.Never
	}
	at, err := e.watchPage(ctx, at)
	switch {
	case ctx.Err() != nil:
		return saved, e.dir.Now()
	case err != nil:
		return saved, e.postpone(ctx, err)
	}
	progress, _ = json.Marshal(at) // it holds nothing that could fail
	if at.Done {
		return progress, store.Never
	}
	return progress, e.dir.Now()
}

func (e *Events) watchPage(ctx context.Context, at walk) (walk, error) {
	accounts, err := e.config.Accounts(ctx)
	left := slices.DeleteFunc(accounts, func(account string) bool { return account < at.Account })
	if err != nil || len(left) == 0 {
		return walk{Done: true}, err
	}
	if left[0] != at.Account {
		at = walk{Account: left[0]}
	}
	kinds := []model.Kind{model.QueueKind, model.GroupKind, model.SubscriptionKind}
	standings, next, err := e.config.Inspector.List(ctx, adminOf(at.Account), inspect.Query{Kinds: kinds, Cursor: at.Cursor})
	if err != nil {
		return at, err
	}
	standings = slices.DeleteFunc(standings, func(s inspect.Standing) bool { return s.Backlog.Total() == 0 || s.Ref.Topic == model.EventsTopic })
	_ = parallel.Each(len(standings), func(i int) error {
		e.update(ctx, at.Account, standings[i].Ref, func(w *watch) {
			if w.Next.IsZero() {
				w.lookBy(e.dir.Now().Add(leastGap))
			}
		})
		return nil
	})
	switch {
	case next != "":
		return walk{Account: at.Account, Cursor: next}, nil
	case len(left) > 1:
		return walk{Account: left[1]}, nil
	default:
		return walk{Done: true}, nil
	}
}
