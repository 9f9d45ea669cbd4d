package dynamo

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

// A stray is an entry of a line whose append was cut off before it told the head. A repeat or the
// line's next append brings it out. If neither comes, a count does, or it would be counted until it expires.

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
		look := lineLook{key: strays[i].key.ref().Key, entries: 1, from: strays[i].key.sort}
		return s.editLine(ctx, c.now, m, look, func(l *line) bool {
			o := l.outlook(c.now)
			return !l.head.has(attrRow) && o.listed && o.row.due.Before(store.Never)
		})
	})
	if err != nil {
		s.logger.WarnContext(ctx, "left an unfinished append for the next count to finish", "lane", m.id, "error", err)
	}
}
