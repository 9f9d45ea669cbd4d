package dynamo

import (
	"context"
	"maps"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A line is one partition: its head, then its entries in order. Every claim and swap is decided by
// one conditional write of the head, which records the outcome as overrides of the entries. That of
// a received entry stays until the entry ends, so the head alone says whether the line is held; any
// other is copied to its entry and then dropped.

const (
	// maxHeld and maxChanges keep a head within DynamoDB's 400 KB if every note is of full size.
	maxHeld    = 64
	maxChanges = 25
	// maxLineWalk bounds the deleted and expired entries that one look at a line passes over.
	maxLineWalk = 1000
)

// member is an entry as it was read: from its item, with its head's override if it is in a line, or
// from its pack.
type member struct {
	// stored is the entry's item, or nil if only its override was read.
	stored item
	// base is the version of the item that an override stands for.
	base    string
	expires time.Time
	state   store.State
	deleted bool
	// changed says that the item does not have this state.
	changed bool
	// pack is nil for an entry that has its own item.
	pack *pack
	seat int
}

func (e *member) held() bool { return !e.deleted && !e.state.Received.IsZero() }

func (e *member) override(at string) value {
	override := item{}
	if !e.deleted {
		override = stateItem(e.state).compact()
	}
	maps.Copy(override, item{attrSort: blob(at), attrVersion: blob(e.base), attrExpires: millis(e.expires)})
	return &types.AttributeValueMemberM{Value: override}
}

// overrides returns a head's overrides by position.
func (it item) overrides() map[string]*member {
	members := map[string]*member{}
	if list, ok := it[attrOverrides].(*types.AttributeValueMemberL); ok {
		for _, element := range list.Value {
			if fields, ok := element.(*types.AttributeValueMemberM); ok {
				override := item(fields.Value)
				members[override.string(attrSort)] = &member{
					base: override.string(attrVersion), expires: override.time(attrExpires),
					state: override.state(), deleted: !override.has(attrToken), changed: true,
				}
			}
		}
	}
	return members
}

// withOverride returns the member for an entry's item and its override, which may be nil or out of
// date. It returns nil if the item holds nothing.
func withOverride(now time.Time, stored item, override *member) *member {
	if !stored.holds(now) {
		return nil
	}
	if override == nil || override.base != stored.string(attrVersion) {
		override = &member{base: stored.string(attrVersion), state: stored.state()}
	}
	override.stored, override.expires = stored, stored.time(attrExpires)
	return override
}

// lineLook says how much of a line to read.
type lineLook struct {
	key string
	// entries is how many to read from the front; also lists the positions of others.
	entries int
	also    []string
	// from and until are the first position and the last expiry of entries that are joining.
	from  string
	until time.Time
}

// line is the front of a line, as read after its head.
type line struct {
	lineLook
	head    item
	headKey key
	members map[string]*member
	// front lists, in order, the members from start on. None was passed over.
	front []string
	// start and end are the first and last positions that were covered. whole says that nothing follows.
	start, end string
	whole      bool
}

// beforeAll sorts between a head and its entries.
const beforeAll = only + "\x00"

func (s *Store) loadLine(ctx context.Context, now time.Time, m *memo, look lineLook) (*line, error) {
	l := &line{lineLook: look, headKey: headKey(m.id, look.key)}
	var err error
	if l.head, err = s.get(ctx, s.tables.lanes, l.headKey); err != nil {
		return nil, err
	}
	l.members = l.head.overrides()
	maps.DeleteFunc(l.members, func(_ string, e *member) bool { return !e.deleted && reached(e.expires, now) })
	if l.start = max(l.head.string(attrFloor), beforeAll); look.from != "" {
		l.start = min(l.start, look.from)
	}
	// Finishing these first means that no later override can be made against a version about to change.
	if err := s.flushOverrides(ctx, now, m, l); err != nil {
		return nil, err
	}
	if err := s.readFront(ctx, now, l); err != nil {
		return nil, err
	}
	var missing []key
	for _, at := range look.also {
		if at < l.start || at > l.end && !l.whole {
			missing = append(missing, key{l.headKey.partition, at})
		}
	}
	found, err := s.getAll(ctx, s.tables.lanes, missing, latest)
	for _, stored := range found {
		l.add(now, stored)
	}
	return l, err
}

func (l *line) add(now time.Time, stored item) (live bool) {
	at := stored.string(attrSort)
	e := withOverride(now, stored, l.members[at])
	if e == nil {
		delete(l.members, at)
		return false
	}
	l.members[at] = e
	return true
}

func (s *Store) readFront(ctx context.Context, now time.Time, l *line) error {
	sp := &span{table: s.tables.lanes, partition: l.headKey.partition, from: l.start, to: pastAll}
	l.end = l.start
	for passed := 0; !sp.done && len(l.front) < l.entries && passed < maxLineWalk; {
		page, err := s.read(ctx, sp, l.entries-len(l.front)+1+2*passed)
		if err != nil {
			return err
		}
		for _, stored := range page {
			if l.end = stored.string(attrSort); l.add(now, stored) {
				l.front = append(l.front, l.end)
			} else {
				passed++
			}
		}
	}
	l.whole = sp.done
	return nil
}

// flushOverrides makes sure that the overrides of entries which are not held have reached their
// items, and drops them. Usually their writer has done it, and one read shows that.
func (s *Store) flushOverrides(ctx context.Context, now time.Time, m *memo, l *line) error {
	pending := l.pending()
	found, err := s.getAll(ctx, s.tables.lanes, pending, latest)
	if err != nil {
		return err
	}
	for k, stored := range found {
		l.members[k.sort].stored = stored
	}
	err = s.copyOverrides(ctx, now, m, l, pending)
	for _, k := range pending {
		delete(l.members, k.sort)
	}
	return err
}

// pending returns the entries whose overrides are to be copied to them.
func (l *line) pending() (keys []key) {
	for at, e := range l.members {
		if e.changed && !e.held() {
			keys = append(keys, key{l.headKey.partition, at})
		}
	}
	return keys
}

func (s *Store) copyOverrides(ctx context.Context, now time.Time, m *memo, l *line, keys []key) error {
	return each(len(keys), func(i int) error { return s.copyOverride(ctx, now, m, keys[i], l.members[keys[i].sort]) })
}

func (s *Store) copyOverride(ctx context.Context, now time.Time, m *memo, k key, e *member) (err error) {
	for stored := e.stored; stored.string(attrVersion) == e.base; {
		if e.deleted {
			w := s.tombstoneWrite(now, k)
			w.atVersion(stored)
			_, err = s.apply(ctx, w)
			return err
		}
		w, err := s.stateWrite(ctx, m, k, stored, e.state, stored.time(attrExpires))
		if err != nil {
			return err
		}
		// The row repeats the expiry, which Retain changes without a new version.
		w.atVersionAndExpiry(stored)
		if applied, err := s.apply(ctx, w); applied || err != nil {
			return err
		}
		if stored, err = s.get(ctx, s.tables.lanes, k); err != nil {
			return err
		}
	}
	return nil
}

func (l *line) swap(at string, change store.Change) bool {
	e := l.members[at]
	if e == nil || e.stored == nil || e.deleted || e.state.Token != change.Token {
		return false
	}
	e.state, e.deleted, e.changed = asStored(change.State), change.Delete, true
	return true
}

// first returns the position of the line's first entry, or "" if the look found none.
func (l *line) first() string {
	for _, at := range l.front {
		if !l.members[at].deleted {
			return at
		}
	}
	return ""
}

// heldUntil returns when the last received entry is due or expires.
func (l *line) heldUntil() (until time.Time) {
	for _, e := range l.members {
		if e.held() {
			until = model.Later(until, model.Earlier(e.state.Due, e.expires))
		}
	}
	return until
}

// run returns the entries that a claim could take now, in order.
func (l *line) run(now time.Time, priority uint8, most int) (run []*member) {
	if !reached(l.heldUntil(), now) {
		return nil
	}
	room := maxHeld
	for _, e := range l.members {
		if e.held() {
			room--
		}
	}
	for _, at := range l.front {
		e := l.members[at]
		if !e.held() {
			room--
		}
		if len(run) == most || !reached(e.state.Due, now) || len(run) > 0 && room < 0 && !e.held() {
			break
		}
		run = append(run, e)
	}
	if len(run) > 0 && priority != 0 && run[0].state.Priority != priority {
		return nil
	}
	return run
}
