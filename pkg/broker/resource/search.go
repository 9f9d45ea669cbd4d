package resource

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// searchTime bounds the walk through a backlog or log for messages that are not where their ids say.
	searchTime = 15 * time.Second
	// solePageTime bounds it for one page of a list, where a read costs no round trip.
	solePageTime = 100 * time.Millisecond
	// copyPages is how far that walk goes on for further copies once it has found one of each.
	copyPages = 10
	anyPages  = math.MaxInt
	// idAge is how far from now the time in one of kurir's ids can be. Beyond it, 32 hex digits are
	// taken for a sender's own id.
	idAge = 2 * 365 * model.Day
)

// Search looks for messages by their ids, in any letter case.
type Search struct {
	IDs []string
	// Parts holds the entries that were found. A message that was replayed may have several.
	Parts []Part

	dir *Directory
	// allowed is how long a walk may go on past copyPages, and rest the cursor at which one ran out of time.
	allowed time.Duration
	rest    string
}

// NewSearch checks the ids, of which there are 1 to model.MaxBatch.
func (d *Directory) NewSearch(ids []string) (*Search, error) {
	if err := model.InRange("the number of message ids", len(ids), 1, model.MaxBatch); err != nil {
		return nil, err
	}
	for _, id := range ids {
		if id == "" {
			return nil, model.Errorf(model.InvalidArgument, "a message id cannot be empty")
		}
		if err := model.CheckLabel("a message id", id); err != nil {
			return nil, err
		}
	}
	return &Search{IDs: ids, dir: d, allowed: searchTime}, nil
}

// Has reports whether the entry is a copy of the message with the given id.
func Has(e *lane.Entry, id string) bool { return strings.EqualFold(e.Message.ID, id) }

// Found returns an entry of the message with the given id, or an error that says why there is none.
func (s *Search) Found(id string) (*lane.Entry, error) {
	for _, part := range s.Parts {
		for i := range part.Entries {
			if Has(&part.Entries[i], id) {
				return &part.Entries[i], nil
			}
		}
	}
	if s.rest != "" {
		return nil, model.Errorf(model.Busy, "the message %q was not found in the %.0f seconds that a search may take", id, searchTime.Seconds())
	}
	return nil, model.Errorf(model.NotFound, "the message %q is not here", id)
}

// InViewFrom is InView for one page of a list. If that ends before it has found each message, it returns
// the cursor from which the next one goes on.
func (s *Search) InViewFrom(ctx context.Context, v *View, cursor string) (next string, err error) {
	if !s.dir.Catalog.Shared() {
		s.allowed = solePageTime
	}
	if cursor == "" {
		err = s.InView(ctx, v)
	} else {
		err = s.walk(cursor, 0, anyPages, v.reader(ctx))
	}
	if err != nil || s.foundAll() {
		return "", err
	}
	return s.rest, nil
}

// InView searches a backlog or dead letters.
func (s *Search) InView(ctx context.Context, v *View) error {
	if err := s.AtEntries(ctx, v); err != nil || v.sole && s.foundAll() {
		return err
	}
	read, minPages := v.reader(ctx), copyPages
	if v.sole {
		minPages = 0
	}
	if s.dir.Catalog.Shared() {
		return s.walk("", minPages, anyPages, read)
	}
	stems, whole, err := s.stems(ctx, v.Source)
	if err != nil {
		return err
	}
	narrowed := *v
	narrowed.stems = stems
	err = s.walk("", anyPages, anyPages, narrowed.reader(ctx))
	switch {
	case err != nil:
		return err
	case whole:
		return s.walk("", 0, copyPages, read) // for an id of a sender's that only looks like one of kurir's
	}
	return s.walk("", minPages, anyPages, read)
}

// stems returns IDs with the stems of the messages that are looked for. All copies of a message have the
// stem of its id or, if its sender chose that, one that history knows. Unless whole is set, some id is a
// sender's, who may also have used it while the topic kept no history.
func (s *Search) stems(ctx context.Context, src *Source) (stems []model.ID, whole bool, err error) {
	known := make([][]model.ID, len(s.IDs))
	err = parallel.Each(len(s.IDs), func(i int) (err error) {
		known[i], err = s.dir.SendersOwn(ctx, src.Meta.Account, src.Topic, s.IDs[i])
		return err
	})
	stems, whole = []model.ID{}, true
	now := s.dir.Now()
	for i, id := range s.IDs {
		parsed, unreadable := model.ParseID(id)
		if unreadable == nil {
			stems = append(stems, parsed)
		}
		stems = append(stems, known[i]...)
		whole = whole && unreadable == nil && parsed.Time().Sub(now).Abs() < idAge
	}
	return stems, whole, err
}

// AtEntries is the first part of InView: one read for each id, where its message usually is.
func (s *Search) AtEntries(ctx context.Context, v *View) error {
	for _, from := range v.lanes() {
		err := s.lookUp(from, func(id model.ID) ([]lane.Entry, error) {
			if v.Ref.Dead {
				id = v.Backlog.DeadID(id)
			}
			e, err := from.Get(ctx, store.Ref{ID: id})
			if e == nil {
				return nil, err
			}
			part, err := v.part(ctx, from, []lane.Entry{*e})
			return part.Entries, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// InLog searches the log of a subscription's or group's topic. The parts that it finds have no lane.
func (s *Search) InLog(ctx context.Context, src *Source) error {
	stems, whole, err := s.stems(ctx, src)
	if err != nil {
		return err
	}
	log, found := s.dir.Lanes.LogOf(src.Topic), make([][]lane.Entry, len(stems))
	err = parallel.Each(len(stems), func(i int) error {
		e, err := log.Find(ctx, stems[i].Time(), func(e *lane.Entry) bool { return e.ID.Stem() == stems[i].Stem() && s.wants(e) })
		if e != nil {
			found[i] = []lane.Entry{*e}
		}
		return err
	})
	if err != nil {
		return err
	}
	s.add(Part{Entries: slices.Concat(found...)})
	mostPages := anyPages
	if whole {
		mostPages = 1
	}
	return s.walk("", 0, mostPages, func(page store.Page) (Part, string, error) {
		entries, next, err := log.Read(ctx, store.LogRead{From: model.Earliest, To: store.Never, Page: page})
		return Part{Entries: entries}, next, err
	})
}

var searchPage = store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}

// lookUp reads each message where it usually is: at the entry whose ID is its message id.
func (s *Search) lookUp(from *lane.Lane, read func(model.ID) ([]lane.Entry, error)) error {
	found := make([][]lane.Entry, len(s.IDs))
	err := parallel.Each(len(s.IDs), func(i int) (err error) {
		if id, unreadable := model.ParseID(s.IDs[i]); unreadable == nil {
			found[i], err = read(id)
		}
		return err
	})
	s.add(Part{from, slices.Concat(found...)})
	return err
}

// reader returns a page of a view or a log.
type reader func(store.Page) (part Part, next string, err error)

func (v *View) reader(ctx context.Context) reader {
	return func(page store.Page) (Part, string, error) { return v.Read(ctx, page) }
}

// walk reads pages from a cursor until every message is found and at least minPages are read, or there
// are no more. It reads mostPages at most.
func (s *Search) walk(cursor string, minPages, mostPages int, read reader) error {
	page, started := searchPage, time.Now()
	page.Cursor, s.rest = cursor, ""
	for pages := 0; pages < mostPages && (pages < minPages || !s.foundAll()); pages++ {
		if spent := time.Since(started); spent > searchTime || spent > s.allowed && pages >= copyPages {
			s.rest = page.Cursor
			break
		}
		part, next, err := read(page)
		if err != nil {
			return err
		}
		s.add(part)
		if next == "" {
			break
		}
		page.Cursor = next
	}
	return nil
}

func (s *Search) foundAll() bool {
	return !slices.ContainsFunc(s.IDs, func(id string) bool {
		e, _ := s.Found(id)
		return e == nil
	})
}

// add keeps the entries that are wanted, once each.
func (s *Search) add(part Part) {
	at := slices.IndexFunc(s.Parts, func(known Part) bool { return known.Lane == part.Lane })
	if at < 0 {
		at, s.Parts = len(s.Parts), append(s.Parts, Part{Lane: part.Lane})
	}
	known := &s.Parts[at].Entries
	for i := range part.Entries {
		e := &part.Entries[i]
		if s.wants(e) && !slices.ContainsFunc(*known, func(k lane.Entry) bool { return k.ID == e.ID }) {
			*known = append(*known, *e)
		}
	}
}

func (s *Search) wants(e *lane.Entry) bool {
	return slices.ContainsFunc(s.IDs, func(id string) bool { return Has(e, id) })
}
