// Package backlog holds what an operator does to stored messages: replay, redrive, retry, purge,
// and a change of retention. Each is a job when it covers many messages.
package backlog

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

// stepSize is the most messages that one step of a job reads.
const stepSize = 250

// StepPage returns the page that one step of a job reads.
func StepPage(cursor string) store.Page {
	return store.Page{Cursor: cursor, Limit: stepSize, MaxBytes: model.MaxBytesBack}
}

// Backlogs acts on the messages of queues, groups and subscriptions.
type Backlogs struct {
	dir     *resource.Directory
	history *history.History
	pusher  *push.Pusher
}

// New registers the package's kinds of job.
func New(dir *resource.Directory, h *history.History, pusher *push.Pusher) *Backlogs {
	dir.Jobs.Register(func() agenda.Work { return &replay{dir: dir} })
	dir.Jobs.Register(func() agenda.Work { return &redrive{dir: dir} })
	dir.Jobs.Register(func() agenda.Work { return &retry{dir: dir} })
	dir.Jobs.Register(func() agenda.Work { return &retention{dir: dir} })
	dir.Jobs.Register(func() agenda.Work { return &exhausted{dir: dir} })
	dir.Jobs.Register(func() agenda.Work { return &discard{dir: dir} })
	dir.Jobs.Register(func() agenda.Work { return &historyRetention{dir: dir, history: h} })
	return &Backlogs{dir, h, pusher}
}

// Results says what became of the messages that a call named by their ids.
type Results struct {
	// Errs has an element for each id: nil, or a *model.Error that says why nothing was done.
	Errs []error
	// Messages counts the entries that were acted on.
	Messages int
}

// results gives each id of a search the verdict on its entry, or the reason why it has none.
func results(search *resource.Search, messages int, verdict func(*lane.Entry) error) Results {
	errs := make([]error, len(search.IDs))
	for i, id := range search.IDs {
		var e *lane.Entry
		if e, errs[i] = search.Found(id); e != nil {
			errs[i] = verdict(e)
		}
	}
	return Results{Errs: errs, Messages: messages}
}

// find searches what ref names for the messages with the given ids.
func (b *Backlogs) find(ctx context.Context, who model.Caller, src resource.Source, ids []string) (*resource.Search, error) {
	search, err := b.dir.NewSearch(ids)
	if err != nil {
		return nil, err
	}
	v, err := b.dir.ViewOf(ctx, who, model.Manage, src)
	if err != nil {
		return nil, err
	}
	return search, search.InView(ctx, &v)
}

// openToFeed opens a source whose backlog the caller wants to add to.
func (b *Backlogs) openToFeed(ctx context.Context, who model.Caller, ref model.Ref) (resource.Source, error) {
	src, err := b.dir.Open(ctx, who, model.Manage, ref)
	if err == nil && src.Subscription != nil {
		err = resource.MayFeed(who, src.Subscription)
	}
	return src, err
}

// bindFed lets a purge stop a job of format 1, which does not say what backlog it feeds. A backlog
// that is younger than such a job has been purged since.
func bindFed(job *agenda.Job, src *resource.Source) error {
	if job.Feeds.IsZero() && src.Backlog.ID.Time().After(job.ID.Time()) {
		return agenda.ErrStopped
	}
	job.Feeds = src.Backlog.ID
	return nil
}
