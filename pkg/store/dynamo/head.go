package dynamo

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A head's floor is where reading the line starts, and its row says when the line is next
// claimable. Both go wrong if an entry lands ahead of what the head's writer took to be the first,
// so an append tells the head after writing its entries:
//
//   - At or below the head's horizon, the last position that any writer has read, it rewrites the
//     head, which defeats writers that had not seen it.
//   - Above the horizon, as is usual, it only sets the bump. That matters to a writer only if it
//     moves the floor past the horizon or empties the line, so senders do not starve the holder.

const (
	// headHistory is how many earlier versions a head keeps, for writers whose reply was lost.
	headHistory = 8
	maxEdits    = 40
)

// joinLine tells the head of entries that were just written.
func (s *Store) joinLine(ctx context.Context, now time.Time, m *memo, joined []placement) error {
	look := lineLook{key: joined[0].item.Key, entries: 1, from: pastAll}
	for _, p := range joined {
		look.from = min(look.from, p.key().sort)
		look.until = model.Later(look.until, model.Later(p.target.Expires, p.item.RepeatUntil))
		if !p.target.State.Received.IsZero() {
			look.also = append(look.also, p.key().sort)
		}
	}
	return s.tellHead(ctx, now, m, look)
}

// tellHead makes sure that no writer of a head, not even one that is under way, passes over what look describes.
func (s *Store) tellHead(ctx context.Context, now time.Time, m *memo, look lineLook) error {
	k := headKey(m.id, look.key)
	// Reading first is cheaper than a write that fails.
	head, err := s.get(ctx, s.tables.lanes, k)
	if err != nil {
		return err
	}
	if len(look.also) == 0 && head.has(attrRow) && head.string(attrHorizon) < look.from && reached(look.until, head.time(attrExpires)) {
		bumped, err := s.apply(ctx, write{
			table: s.tables.lanes, key: k, set: item{attrBump: blob(newNonce())},
			condition: "attribute_exists(d) AND h < :first AND x >= :until",
			values:    item{":first": blob(look.from), ":until": millis(look.until)},
		})
		if bumped || err != nil {
			return err
		}
	}
	return s.editLine(ctx, now, m, look, func(*line) bool { return true })
}

// editLine reads a line and, if edit changed it, writes the head, until no one else gets in between.
func (s *Store) editLine(ctx context.Context, now time.Time, m *memo, look lineLook, edit func(*line) bool) error {
	return s.lineLocks.with(ctx, headKey(m.id, look.key), func() error {
		for try := range maxEdits {
			l, err := s.loadLine(ctx, now, m, look)
			if err != nil || !edit(l) {
				return err
			}
			applied, err := s.commit(ctx, now, m, l)
			if err != nil {
				return err
			}
			if applied {
				if err := s.copyOverrides(ctx, now, m, l, l.pending()); err != nil {
					s.logger.WarnContext(ctx, "left a change for the line's next reader to finish", "lane", m.id, "error", err)
				}
				return nil
			}
			if err := backOff(ctx, min(try/2, 4)); err != nil {
				return err
			}
		}
		return busy()
	})
}

// outlook is what a head tells claimers.
type outlook struct {
	floor string
	// row counts only if listed.
	row    row
	listed bool
}

func (l *line) outlook(now time.Time) outlook {
	o := outlook{floor: l.end, listed: !l.whole, row: row{
		priority: model.DefaultPriority, due: model.Later(now, l.heldUntil()), expires: store.Never,
	}}
	if old, ok := parseRow(l.head); ok {
		o.row.priority = old.priority
	}
	if at := l.first(); at != "" {
		first := l.members[at]
		o.floor, o.listed = at, true
		o.row.priority = first.state.Priority
		o.row.due = model.Later(model.Earlier(first.state.Due, first.expires), model.Later(l.heldUntil(), now.Add(-maxBackdate)))
	}
	o.row.id = idAt(o.floor, positionSize-idSize)
	for _, e := range l.members {
		o.row.received = o.row.received || e.held()
	}
	return o
}

// shows reports whether the head's row already says what o does.
func (l *line) shows(o outlook) bool {
	if !o.listed {
		return !l.head.has(attrRow)
	}
	return strings.HasPrefix(l.head.string(attrRow), o.row.encode())
}

// commit writes the head, unless it has changed since it was read.
func (s *Store) commit(ctx context.Context, now time.Time, m *memo, l *line) (bool, error) {
	o, horizon := l.outlook(now), l.head.string(attrHorizon)
	if !l.head.has(attrRow) || o.listed && o.floor <= horizon {
		return s.writeHead(ctx, now, m, l, o, false)
	}
	if applied, err := s.writeHead(ctx, now, m, l, o, true); applied || err != nil {
		return applied, err
	}
	// An entry may have joined anywhere above the horizon: leave it to the next claim to look.
	o.floor, o.listed = max(l.start, min(o.floor, horizon)), true
	o.row.due = model.Later(model.Earlier(o.row.due, now), l.heldUntil())
	return s.writeHead(ctx, now, m, l, o, false)
}

func (s *Store) writeHead(ctx context.Context, now time.Time, m *memo, l *line, o outlook, unbumped bool) (bool, error) {
	until, needed := l.head.time(attrExpires), model.Later(l.until, now)
	for _, e := range l.members {
		needed = model.Later(needed, e.expires)
	}
	if !reached(needed, until) {
		until = needed.Add(slack)
	}
	w := write{table: s.tables.lanes, key: l.headKey, nonce: newNonce(), set: item{
		attrFloor:     blob(o.floor),
		attrHorizon:   blob(max(l.end, l.head.string(attrHorizon))),
		attrOverrides: l.encodeOverrides(),
		attrExpires:   millis(until),
		attrTTL:       removeAfter(until),
	}}
	history := cmp.Or(l.head.string(attrVersion)+l.head.string(attrPrevious), w.nonce)
	w.set[attrPrevious] = blob(history[:min(len(history), headHistory*nonceSize)])
	w.atVersion(l.head)
	if unbumped {
		if bump := l.head[attrBump]; bump == nil {
			w.condition += " AND attribute_not_exists(g)"
		} else {
			w.condition += " AND g = :bump"
			w.values[":bump"] = bump
		}
	}
	switch {
	case !o.listed:
		w.unlist()
	// A row that is due may have been tried already, so it needs a new sort key even if it says the same.
	case !l.shows(o) || reached(o.row.due, now):
		if err := s.list(ctx, &w, m, claimSide, o.row); err != nil {
			return false, err
		}
	}
	applied, err := s.apply(ctx, w)
	if applied && o.listed {
		m.announce(now, o.row.priority, o.row.due)
	}
	return applied, err
}

func (l *line) encodeOverrides() value {
	var overrides []value
	for _, at := range slices.Sorted(maps.Keys(l.members)) {
		if e := l.members[at]; e.changed || e.held() {
			overrides = append(overrides, e.override(at))
		}
	}
	if overrides == nil {
		return nil
	}
	return &types.AttributeValueMemberL{Value: overrides}
}
