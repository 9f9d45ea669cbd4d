package dynamo

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

// A stray is an entry of a line whose append was cut off before it told the head. A repeat brings it
// out, and usually so does the line's next append. So does finding it, since the finder may then leave
// out the repeat, and counting it, or it would be counted until it expires.

const (
	// strayAfter is how long an entry has been due before it is taken for one. By then the index shows its head.
	strayAfter = 10 * time.Second
	// maxStrays bounds the lines that one count looks at.
	maxStrays = 16
)

// offerStrays writes the heads of the lines in which a whole census met entries that are due, but no head.
func (s *Store) offerStrays(ctx context.Context, m *memo, c *census) {
	first := map[string]row{}
	for k, r := range c.entries {
		if !k.inLine() || c.offered[k.partition] || reached(r.expires, c.now) || !reached(r.due, c.now.Add(-strayAfter)) {
			continue
		}
		if other, met := first[k.partition]; met && k.sort < other.key.sort || !met && len(first) < maxStrays {
			first[k.partition] = r
		}
	}
	strays := slices.Collect(maps.Values(first))
	err := each(len(strays), func(i int) error {
		return s.offerLine(ctx, c.now, m, strays[i].key.ref().Key, strays[i].key.sort)
	})
	if err != nil {
		s.logger.WarnContext(ctx, "left an unfinished append for the next count to finish", "lane", m.id, "error", err)
	}
}

// offerLine writes a line's head if it overlooks an entry at or after a position.
func (s *Store) offerLine(ctx context.Context, now time.Time, m *memo, lineKey, from string) error {
	return s.editLine(ctx, now, m, lineLook{key: lineKey, entries: 1, from: from}, func(l *line) bool {
		o := l.outlook(now)
		return o.listed && l.head.overlooks(o.floor) && o.row.due.Before(store.Never)
	})
}

// vouchFor does for entries that were found what their appends may have left undone. A head that
// shows them now could still be replaced by a writer that read the line before they came.
func (s *Store) vouchFor(ctx context.Context, now time.Time, m *memo, found []store.Ref) error {
	lines := groupBy(len(found), func(i int) string { return found[i].Key })
	return each(len(lines), func(n int) error {
		look := lineLook{key: found[lines[n][0]].Key, entries: 1, from: pastAll, until: now}
		for _, ref := range pick(found, lines[n]) {
			look.from = min(look.from, position(ref.Offset, ref.ID))
		}
		return s.tellHead(ctx, now, m, look)
	})
}

// overlooks reports whether a head leads no claim to a position.
func (it item) overlooks(at string) bool { return !it.has(attrRow) || at < it.string(attrFloor) }
