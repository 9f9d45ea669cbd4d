package push

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// The attempts log is a head page that grows, and a ring of the pages that were the head before.
const (
	journalAge   = 7 * model.Day
	journalSlots = 50
	fullPage     = 20
	// maxPageWrite keeps a page within a record's size, even if every character must be escaped.
	maxPageWrite = 32
	headName     = "head"

	defaultAttemptsPage = 100
)

// journalPage holds failed attempts, oldest first. The JSON tags are the stored format.
type journalPage struct {
	Index    int             `json:"index"`
	Attempts []model.Attempt `json:"attempts"`
}

// Expiry implements catalog.Expiring.
func (p *journalPage) Expiry() time.Time { return p.Attempts[len(p.Attempts)-1].At.Add(journalAge) }

// journal keeps each subscription's latest failures: at least journalSlots times fullPage of them.
type journal struct{ pages *catalog.Table[journalPage] }

func slotName(index int) string { return strconv.Itoa(index % journalSlots) }

func (j journal) record(ctx context.Context, sub *model.Subscription, failures []model.Attempt) error {
	scope := sub.ID.String()
	for chunk := range slices.Chunk(failures, maxPageWrite) {
		_, err := j.pages.Update(ctx, scope, headName, func(head *journalPage) (*journalPage, error) {
			if head == nil {
				head = &journalPage{}
			}
			if len(head.Attempts) < fullPage {
				head.Attempts = append(head.Attempts, chunk...)
				return head, nil
			}
			// A full head never changes, so racing writers put the same page into the ring.
			_, err := j.pages.Update(ctx, scope, slotName(head.Index), func(*journalPage) (*journalPage, error) { return head, nil })
			return &journalPage{Index: head.Index + 1, Attempts: chunk}, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (j journal) last(ctx context.Context, sub *model.Subscription) (*model.Attempt, error) {
	head, err := j.pages.Latest(ctx, sub.ID.String(), headName)
	if head == nil {
		return nil, err
	}
	return &head.Attempts[len(head.Attempts)-1], nil
}

func (j journal) drop(ctx context.Context, sub *model.Subscription) error {
	scope := sub.ID.String()
	head, err := j.pages.Delete(ctx, scope, headName)
	for slot := 0; err == nil && head != nil && slot < min(head.Index, journalSlots); slot++ {
		_, err = j.pages.Delete(ctx, scope, slotName(slot))
	}
	return err
}

// position is a place in the attempts log. A cursor names that of the next attempt to return.
type position struct{ page, item int }

const cursorFormat = "%d.%d"

func (p position) String() string { return fmt.Sprintf(cursorFormat, p.page, p.item) }

// walk visits attempts, newest first and none newer than from, until visit returns false.
func (j journal) walk(ctx context.Context, sub *model.Subscription, from *position, visit func(position, *model.Attempt) bool) error {
	head, err := j.pages.Latest(ctx, sub.ID.String(), headName)
	if head == nil {
		return err
	}
	index := head.Index
	if from != nil {
		index = min(index, from.page)
	}
	for ; index >= 0; index-- {
		page := head
		if index != head.Index {
			if page, err = j.pages.Latest(ctx, sub.ID.String(), slotName(index)); page == nil || page.Index != index {
				return err
			}
		}
		for item := range slices.Backward(page.Attempts) {
			newer := from != nil && index == from.page && item > from.item
			if !newer && !visit(position{index, item}, &page.Attempts[item]) {
				return nil
			}
		}
	}
	return nil
}

// Attempts returns a page of failed attempts, newest first, and the cursor of the next page, which
// is empty on the last. A messageID narrows it to that message; a limit of 0 means 100.
func (p *Pusher) Attempts(ctx context.Context, sub *model.Subscription, messageID, cursor string, limit int) ([]model.Attempt, string, error) {
	if limit == 0 {
		limit = defaultAttemptsPage
	}
	if err := model.InRange("the page size", limit, 1, model.MaxPage); err != nil {
		return nil, "", err
	}
	var from *position
	if cursor != "" {
		from = &position{}
		if _, err := fmt.Sscanf(cursor, cursorFormat, &from.page, &from.item); err != nil || from.String() != cursor {
			return nil, "", model.ErrBadCursor
		}
	}
	var found []model.Attempt
	next, oldest := "", p.now().Add(-journalAge)
	err := p.journal.walk(ctx, sub, from, func(at position, a *model.Attempt) bool {
		switch {
		case !a.At.After(oldest) || messageID != "" && a.MessageID != messageID:
		case len(found) == limit:
			next = at.String()
		default:
			found = append(found, *a)
		}
		return next == ""
	})
	if err == nil && len(found) == 0 && messageID != "" && cursor == "" {
		found, err = p.keptReason(ctx, sub, messageID)
	}
	return found, next, err
}

// keptReason returns the last failure of a message that is still waiting or dead, which the entry
// itself remembers after the log has moved on.
func (p *Pusher) keptReason(ctx context.Context, sub *model.Subscription, messageID string) ([]model.Attempt, error) {
	id, _ := model.ParseID(messageID) // a sender's own id names no entry
	backlog, err := p.backlogOf(ctx, sub)
	if backlog == nil {
		return nil, err
	}
	waiting, err := findMessage(ctx, backlog, id, messageID)
	if err != nil {
		return nil, err
	}
	if waiting != nil {
		if last := waiting.PushNote().Last; last != nil {
			last.MessageID = messageID
			return []model.Attempt{*last}, nil
		}
	}
	dead, err := findMessage(ctx, backlog.Dead(), backlog.DeadID(id), messageID)
	if dead == nil || dead.Message.Origin == nil {
		return nil, err
	}
	origin := dead.Message.Origin
	return []model.Attempt{{At: origin.At, MessageID: messageID, Number: origin.Attempts, Error: origin.Reason}}, nil
}

// findMessage looks for a message at the entry where it usually is, then in the lane's first page.
func findMessage(ctx context.Context, in *lane.Lane, usual model.ID, messageID string) (*lane.Entry, error) {
	entry, err := in.Get(ctx, store.Ref{ID: usual})
	if entry != nil || err != nil {
		return entry, err
	}
	entries, _, err := in.Scan(ctx, store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}, false)
	if i := slices.IndexFunc(entries, func(e lane.Entry) bool { return e.Message.ID == messageID }); i >= 0 {
		return &entries[i], nil
	}
	return nil, err
}
