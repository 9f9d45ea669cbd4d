package lane

import (
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Scan returns a page of the lane and leases nothing. Only an empty next cursor ends the scan.
func (l *Lane) Scan(ctx context.Context, page store.Page, dueOnly bool) (entries []Entry, next string, err error) {
	stored, next, err := l.keeper.store.Scan(ctx, l.keeper.now(), store.Scan{Lane: l.ID, DueOnly: dueOnly, Page: page})
	if err != nil {
		return nil, "", err
	}
	return l.visible(stored), next, nil
}

// ScanStems is Scan for the entries whose IDs have the Stem of one of ids. It is not for a shared store.
func (l *Lane) ScanStems(ctx context.Context, page store.Page, ids []model.ID) (entries []Entry, next string, err error) {
	stored, next, err := l.keeper.store.Scan(ctx, l.keeper.now(), store.Scan{Lane: l.ID, Stems: ids, Page: page})
	return l.visible(stored), next, err
}

// Get returns the latest state of one entry, or nil.
func (l *Lane) Get(ctx context.Context, ref store.Ref) (*Entry, error) {
	stored, err := l.keeper.store.Get(ctx, l.keeper.now(), l.ID, ref)
	if stored == nil {
		return nil, err
	}
	if entries := l.visible([]store.Entry{*stored}); len(entries) > 0 {
		return &entries[0], nil
	}
	return nil, nil
}

// Holds reports for each entry, which may be another lane's or a log's, whether this lane stores one with its Ref.
func (l *Lane) Holds(ctx context.Context, entries []Entry) ([]bool, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	refs := make([]store.Ref, len(entries))
	for i := range entries {
		refs[i] = entries[i].Ref
	}
	return l.keeper.store.Holds(ctx, l.keeper.now(), l.ID, refs)
}

// visible opens entries, less those that a lower retention hides or that were rolled back. An expired
// push stays in sight until it is a dead letter.
func (l *Lane) visible(stored []store.Entry) []Entry {
	now := l.keeper.now()
	return slices.DeleteFunc(l.open(stored), func(e Entry) bool { return !l.Pushed && e.expired(now) || e.Token == rolledBackToken })
}

// Count sizes the lane.
func (l *Lane) Count(ctx context.Context) (model.Counts, error) {
	return l.keeper.store.Count(ctx, l.keeper.now(), l.ID)
}
