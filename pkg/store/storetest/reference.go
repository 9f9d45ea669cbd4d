package storetest

import (
	"cmp"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// reference is a lane as the port describes it, written to be plainly right: its live entries, in
// order of offset and ID.
type reference struct {
	entries  []store.Entry
	firstDue map[model.ID]time.Time
	expired  int64
}

func (m *reference) add(item store.Item) {
	target := item.Targets[0]
	m.firstDue[item.ID] = target.State.Due
	m.entries = append(m.entries, store.Entry{Ref: refOf(item), State: target.State, Expires: target.Expires, Payload: item.Payload})
	slices.SortFunc(m.entries, func(a, b store.Entry) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), a.ID.Compare(b.ID))
	})
}

func (m *reference) expire(now time.Time) {
	before := len(m.entries)
	m.entries = slices.DeleteFunc(m.entries, func(e store.Entry) bool { return !e.Expires.After(now) })
	m.expired += int64(before - len(m.entries))
}

func (m *reference) retain(now time.Time, expiry func(store.Entry) time.Time) {
	for i, e := range m.entries {
		m.entries[i].Expires = expiry(e)
	}
	m.expire(now)
}

func (m *reference) index(id model.ID) int {
	return slices.IndexFunc(m.entries, func(e store.Entry) bool { return e.ID == id })
}

func (m *reference) swap(change store.Change) bool {
	i := m.index(change.ID)
	switch {
	case i < 0 || m.entries[i].Token != change.Token:
		return false
	case change.Delete:
		m.entries = slices.Delete(m.entries, i, i+1)
	default:
		m.entries[i].State = change.State
		m.firstDue[change.ID] = model.Earlier(m.firstDue[change.ID], change.State.Due)
	}
	return true
}

// run returns what a claim could take starting with first, which is nothing unless first leads.
func (m *reference) run(now time.Time, first store.Entry, from store.Selection) []store.Entry {
	line := []store.Entry{first}
	if first.Key != "" {
		line = slices.DeleteFunc(slices.Clone(m.entries), func(e store.Entry) bool { return e.Key != first.Key })
	}
	held := slices.ContainsFunc(line, func(e store.Entry) bool { return !e.Received.IsZero() && e.Due.After(now) })
	selected := (from.Priority == 0 || from.Priority == first.Priority) && (from.Keys == nil || from.Keys.Has(first.Key))
	if held || !selected || line[0].ID != first.ID {
		return nil
	}
	if end := slices.IndexFunc(line, func(e store.Entry) bool { return e.Due.After(now) }); end >= 0 {
		return line[:end]
	}
	return line
}

// leaders returns the entries that a claim could start with, the preferred one first.
func (m *reference) leaders(now time.Time, from store.Selection) []store.Entry {
	leaders := slices.DeleteFunc(slices.Clone(m.entries), func(e store.Entry) bool { return len(m.run(now, e, from)) == 0 })
	slices.SortFunc(leaders, func(a, b store.Entry) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), a.Due.Compare(b.Due), a.ID.Compare(b.ID))
	})
	return leaders
}

func (m *reference) counts(now time.Time) model.Counts {
	counts := model.Counts{Expired: m.expired}
	for _, e := range m.entries {
		switch {
		case !e.Due.After(now):
			counts.Active++
		case !e.Received.IsZero():
			counts.Inactive++
		default:
			counts.Delayed++
			continue
		}
		if counts.Oldest.IsZero() || m.firstDue[e.ID].Before(counts.Oldest) {
			counts.Oldest = m.firstDue[e.ID]
		}
	}
	return counts
}
