package backlog

import (
	"cmp"
	"context"
	"slices"
	"unique"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// planned is a dead letter without its payload, so that a plan of millions fits in memory.
type planned struct {
	from   *lane.Lane
	id     model.ID
	key    unique.Handle[string]
	offset int64
	// sent and died are in Unix milliseconds. Sort replaces sent by the start of the letter's numbering.
	sent, died int64
	size       int
}

// redrivePlan lists dead letters to be moved in the order that their keys had. Their lane is no
// help with that: it sorts by priority and by the time of death.
type redrivePlan []planned

func (p *redrivePlan) add(from *lane.Lane, entries []lane.Entry) {
	for i := range entries {
		m := &entries[i].Message
		// A dead letter is due from its death.
		*p = append(*p, planned{from, entries[i].ID, unique.Make(m.Key()), m.Offset, m.Sent.UnixMilli(), m.Due.UnixMilli(), len(entries[i].Payload)})
	}
}

// sort orders each key's letters by offset. A key's offsets start again from 0 once all its messages
// are gone, so a letter begins a new numbering if it was sent after those before it had died, or a
// whole retention after them.
func (p redrivePlan) sort() {
	byKey := func(a, b planned) int { return cmp.Compare(a.key.Value(), b.key.Value()) }
	slices.SortFunc(p, func(a, b planned) int { return cmp.Or(byKey(a, b), cmp.Compare(a.sent, b.sent)) })
	var previous, start, allDead int64
	for i := range p {
		if i == 0 || p[i].key != p[i-1].key || p[i].sent >= min(allDead, previous+model.MinRetention.Milliseconds()) {
			start, allDead = p[i].sent, 0
		}
		allDead = max(allDead, p[i].died)
		previous, p[i].sent = p[i].sent, start
	}
	slices.SortFunc(p, func(a, b planned) int {
		return cmp.Or(cmp.Compare(a.sent, b.sent), byKey(a, b), cmp.Compare(a.offset, b.offset), a.id.Compare(b.id))
	})
}

// moveNext moves the first letters of the plan, takes them off it, and returns those that it moved.
func (p *redrivePlan) moveNext(ctx context.Context, dir *resource.Directory, v *resource.View) ([]lane.Entry, error) {
	next := p.next()
	if !v.Reads(next[0].from) {
		// A store may keep what was purged until it expires.
		*p = (*p)[len(next):]
		return nil, nil
	}
	found := make([]*lane.Entry, len(next))
	err := parallel.Each(len(next), func(i int) (err error) {
		found[i], err = next[i].from.Get(ctx, store.Ref{ID: next[i].id})
		return err
	})
	if err != nil {
		return nil, err
	}
	var entries []lane.Entry
	for _, e := range found {
		if e != nil {
			entries = append(entries, *e)
		}
	}
	moved, err := move(ctx, dir, v.Source, next[0].from, entries)
	if err == nil {
		*p = (*p)[len(next):]
	}
	return moved, err
}

// next returns as many letters from the start of the plan as are in one lane and fit in one step.
func (p redrivePlan) next() redrivePlan {
	n, size := 1, p[0].size
	for ; n < min(len(p), stepSize) && p[n].from.ID == p[0].from.ID; n++ {
		size += p[n].size
		if size > model.MaxBytesBack {
			break
		}
	}
	return p[:n]
}
