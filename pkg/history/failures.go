package history

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// LastFailure returns a subscription's latest failed attempt, or nil.
func (h *History) LastFailure(ctx context.Context, sub *model.Subscription) (*model.Attempt, error) {
	h.flush(ctx, sub.TopicID)
	l := failureList{History: h, sub: sub, limit: 1, onePage: true}
	if err := l.fill(ctx, nil, ""); err != nil || len(l.page) == 0 {
		return nil, err
	}
	return &l.page[0], nil
}

// Failures returns a page of a subscription's failed attempts, and the cursor of the next. A messageID
// narrows it to that message. They are kept whether or not the topic keeps history.
func (h *History) Failures(ctx context.Context, topic *model.Topic, sub *model.Subscription, messageID string, page Page) ([]model.Attempt, string, error) {
	if err := page.complete(); err != nil {
		return nil, "", err
	}
	h.flush(ctx, topic.ID)
	var message *found
	if messageID != "" && !topic.NoHistory && (page.Cursor == "" || strings.HasPrefix(page.Cursor, trailCursor)) {
		var err error
		if message, err = h.byID(ctx, topic, messageID, h.loader(ctx, topic, false)); err != nil {
			return nil, "", err
		}
	}
	l := failureList{History: h, sub: sub, messageID: messageID, since: h.now().Add(-topic.HistoryRetention()), limit: page.Limit}
	err := l.fill(ctx, message, page.Cursor)
	if err == nil && len(l.page) == 0 && l.next == "" && messageID != "" && page.Cursor == "" {
		l.page, err = h.keptReason(ctx, h.lanes.OfSubscription(topic, sub), messageID)
	}
	return l.page, l.next, err
}

// failureList fills one page, from the message's trail or the failureLog, and then from the ring.
type failureList struct {
	*History
	sub       *model.Subscription
	messageID string
	since     time.Time
	limit     int
	// onePage saves finding out whether a full page is the last.
	onePage bool

	page []model.Attempt
	next string
}

// A cursor names the next attempt: by its place in the trail, by a record and a place in that, or
// as a ringPosition.
const (
	trailCursor  = "t"
	recordCursor = "r"
)

func (l *failureList) fill(ctx context.Context, message *found, cursor string) (err error) {
	switch {
	case cursor == trailCursor || cursor == recordCursor:
		return model.ErrBadCursor
	case message != nil:
		cursor, err = "", l.fromTrail(message.trail, strings.TrimPrefix(cursor, trailCursor))
	case cursor == "" || strings.HasPrefix(cursor, recordCursor):
		cursor, err = "", l.fromLog(ctx, strings.TrimPrefix(cursor, recordCursor))
	}
	if err != nil || l.next != "" {
		return err
	}
	return l.fromRing(ctx, cursor)
}

// offer adds an attempt if it is wanted, and reports whether the page has room for more.
func (l *failureList) offer(attempt model.Attempt, cursor func() string) bool {
	switch {
	case l.messageID != "" && !strings.EqualFold(attempt.MessageID, l.messageID):
	case !attempt.At.After(l.since):
	case len(l.page) == l.limit:
		l.next = cursor()
	default:
		l.page = append(l.page, attempt)
		if l.onePage && len(l.page) == l.limit {
			l.next = cursor()
		}
	}
	return l.next == ""
}

func (l *failureList) fromTrail(t *trail, cursor string) error {
	events := t.eventsOf(subjectOf(l.sub.ID))
	if cursor != "" {
		last, unreadable := strconv.ParseUint(cursor, 10, 31)
		if unreadable != nil {
			return model.ErrBadCursor
		}
		events = events[:min(int(last)+1, len(events))]
	}
	for i, e := range slices.Backward(events) {
		if e.kind == failed && !l.offer(e.attempt(t.messageID()), func() string { return fmt.Sprint(trailCursor, i) }) {
			break
		}
	}
	return nil
}

func (l *failureList) fromLog(ctx context.Context, cursor string) error {
	var from model.ID
	last := maxRecordTrails
	if cursor != "" {
		id, place, _ := strings.Cut(cursor, ".")
		n, err := strconv.ParseUint(place, 10, 31)
		if err != nil || from.UnmarshalText([]byte(id)) != nil {
			return model.ErrBadCursor
		}
		last = int(n)
	}
	read, started := between(failureLog(l.sub.ID), min(from.Time().UnixMilli(), lastPlace), lastPlace), time.Now()
	read.Limit = min(l.limit+1, read.Limit)
	for {
		records, more, err := l.store.ReadLog(ctx, l.now(), read)
		if err != nil {
			return err
		}
		for _, record := range records {
			switch order := record.ID.Compare(from); {
			case order == 0:
				l.fromRecord(ctx, record, last)
			case order > 0 && l.messageID != "" && read.Cursor != "" && time.Since(started) > pageTime:
				l.next = recordPlace(record.ID, maxRecordTrails)
			case order > 0:
				l.fromRecord(ctx, record, maxRecordTrails)
			}
			if l.next != "" {
				return nil
			}
		}
		if more == "" {
			return nil
		}
		read.Cursor = more
	}
}

func recordPlace(record model.ID, place int) string {
	return fmt.Sprintf("%s%s.%d", recordCursor, record, place)
}

// fromRecord offers a record's attempts, from a given place back to the first.
func (l *failureList) fromRecord(ctx context.Context, record store.LogEntry, last int) {
	failures, damage := decodeRecord(record.Payload, 0, lastPlace)
	if damage != nil {
		l.passOver(ctx, l.sub.Topic, damage)
	}
	for i, t := range slices.Backward(failures[:min(last+1, len(failures))]) {
		if len(t.events) > 0 && !l.offer(t.events[0].attempt(t.messageID()), func() string { return recordPlace(record.ID, i) }) {
			return
		}
	}
}

// keptReason returns the last failure of a message that is still waiting or dead, which its entry
// remembers even if no record does.
func (h *History) keptReason(ctx context.Context, backlog *lane.Lane, messageID string) ([]model.Attempt, error) {
	id, _ := model.ParseID(messageID) // a sender's own id names no entry
	waiting, err := findEntry(ctx, backlog, id, messageID)
	if err != nil {
		return nil, err
	}
	if waiting != nil {
		if last := waiting.PushNote().Last; last != nil {
			last.MessageID = waiting.Message.ID
			return []model.Attempt{*last}, nil
		}
	}
	dead, err := findEntry(ctx, backlog.Dead(), backlog.DeadID(id), messageID)
	if dead == nil || dead.Message.Origin == nil {
		return nil, err
	}
	origin := dead.Message.Origin
	return []model.Attempt{{At: origin.At, MessageID: dead.Message.ID, Number: origin.Attempts, Error: origin.Reason}}, nil
}

// findEntry looks for a message at the entry where it usually is, then in the lane's first page.
func findEntry(ctx context.Context, in *lane.Lane, usual model.ID, messageID string) (*lane.Entry, error) {
	entry, err := in.Get(ctx, store.Ref{ID: usual})
	if entry != nil || err != nil {
		return entry, err
	}
	entries, _, err := in.Scan(ctx, store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}, false)
	if i := slices.IndexFunc(entries, func(e lane.Entry) bool { return strings.EqualFold(e.Message.ID, messageID) }); i >= 0 {
		return &entries[i], nil
	}
	return nil, err
}
