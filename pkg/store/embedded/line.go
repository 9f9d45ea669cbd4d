package embedded

import (
	"cmp"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

// position is an entry's place among those with its key.
type position struct {
	offset int64
	id     model.ID
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.offset, other.offset), p.id.Compare(other.id))
}

type lineName struct {
	lane *lane
	key  string
}

// line sums up the entries of a lane that share a key. The due index has one slot for them all.
type line struct {
	size   int64
	leader position
	// leaderDue is when the leader is due or expires, whichever is first.
	leaderDue millis
	priority  uint8
	// holds are the received entries that were not due when the line was last written.
	holds []hold

	// The rest lasts for one transaction.
	indexed    slot // as in the due index, or zero
	leaderless bool // the leader has left, and the next one is somewhere after it
	changed    bool
}

type hold struct {
	id    model.ID
	until millis
}

func (n *line) encode(out []byte) []byte {
	out = appendNumbers(out, n.size, n.leaderDue, n.leader.offset)
	out = append(append(out, n.leader.id[:]...), n.priority)
	out = appendNumbers(out, int64(len(n.holds)))
	for _, h := range n.holds {
		out = appendNumbers(append(out, h.id[:]...), h.until)
	}
	return out
}

func decodeLine(value []byte) (*line, error) {
	d := decoder{rest: value}
	n := &line{size: d.number(), leaderDue: d.number(), leader: position{offset: d.number(), id: d.id()}}
	n.priority = d.byteIn(1, priorities)
	for left := d.number(); left > 0 && d.err == nil; left-- {
		n.holds = append(n.holds, hold{id: d.id(), until: d.number()})
	}
	return n, d.err
}

// readLine returns the key's line, which is empty if there is none.
func readLine(from pebble.Reader, lane model.ID, key string) (*line, error) {
	value, err := read(from, sectionLine.nameKey(lane, key))
	if value == nil {
		return &line{}, err
	}
	n, err := decodeLine(value)
	n.indexed = n.slot(key)
	return n, err
}

func (n *line) slot(key string) slot {
	if n.size == 0 {
		return slot{}
	}
	due := n.leaderDue
	for _, h := range n.holds {
		due = max(due, h.until)
	}
	return slot{priority: n.priority, due: due, id: n.leader.id, key: key}
}

func (n *line) lead(e *entry) {
	n.leader, n.leaderDue, n.priority, n.leaderless = e.position, min(e.due, e.expires), e.priority, false
}

func (n *line) hold(e *entry) {
	if e.received != 0 {
		n.holds = append(n.holds, hold{id: e.id, until: min(e.due, e.expires)})
	}
}

func (n *line) release(e *entry) {
	n.holds = slices.DeleteFunc(n.holds, func(h hold) bool { return h.id == e.id })
}

// line returns the transaction's copy of a line.
func (t *tx) line(l *lane, key string) (*line, error) {
	name := lineName{l, key}
	if n := t.lines[name]; n != nil {
		return n, nil
	}
	n, err := readLine(t.db, l.id, key)
	if err != nil {
		return nil, err
	}
	if t.lines == nil {
		t.lines = map[lineName]*line{}
	}
	t.lines[name] = n
	return n, nil
}

func (t *tx) joinLine(l *lane, e *entry) error {
	n, err := t.line(l, e.key)
	if err != nil {
		return err
	}
	t.set(sectionMember.positionKey(l.id, e.key, e.position), nil)
	if n.size == 0 || e.compare(n.leader) <= 0 {
		n.lead(e)
	}
	n.hold(e)
	n.size, n.changed = n.size+1, true
	return nil
}

func (t *tx) leaveLine(l *lane, e *entry) error {
	n, err := t.line(l, e.key)
	if err != nil {
		return err
	}
	t.delete(sectionMember.positionKey(l.id, e.key, e.position))
	n.leaderless = n.leaderless || e.position == n.leader
	n.release(e)
	n.size, n.changed = n.size-1, true
	return nil
}

func (t *tx) updateLine(l *lane, e *entry) error {
	n, err := t.line(l, e.key)
	if err != nil {
		return err
	}
	if e.position == n.leader {
		n.lead(e)
	}
	n.release(e)
	n.hold(e)
	n.changed = true
	return nil
}

// members returns the first positions of a line, at most limit of them. It starts at the leader and
// stops at the line's size, so it passes none of the tombstones on either side.
func (t *tx) members(l *lane, key string, n *line, limit int) ([]position, error) {
	want := int(min(int64(limit), n.size))
	if want == 1 && !n.leaderless {
		return []position{n.leader}, nil
	}
	found := make([]position, 0, want)
	low, high := sectionMember.positionKey(l.id, key, n.leader), sectionMember.positionsEnd(l.id, key)
	_, err := walk(t.reader(), low, high, func(key, _ []byte) (bool, error) {
		found = append(found, trailingPosition(key))
		return len(found) < want, nil
	})
	return found, err
}

func (t *tx) findLeader(l *lane, key string, n *line) error {
	first, err := t.members(l, key, n, 1)
	if err != nil || len(first) == 0 {
		n.size = 0
		return err
	}
	leader, err := l.member(t.reader(), first[0].id)
	if err == nil {
		n.lead(leader)
	}
	return err
}

// saveLine writes a changed line, and moves its slot.
func (t *tx) saveLine(l *lane, key string, n *line) error {
	if !n.changed {
		return nil
	}
	n.changed = false
	if n.size > 0 && n.leaderless {
		if err := t.findLeader(l, key, n); err != nil {
			return err
		}
	}
	n.holds = slices.DeleteFunc(n.holds, func(h hold) bool { return h.until <= t.now })
	if n.size == 0 {
		t.delete(sectionLine.nameKey(l.id, key))
	} else {
		t.set(sectionLine.nameKey(l.id, key), n.encode(t.scratch()))
	}
	if next := n.slot(key); next != n.indexed {
		if n.indexed.exists() {
			t.removeSlot(l, n.indexed)
		}
		if n.indexed = next; next.exists() {
			t.addSlot(l, next)
		}
	}
	return nil
}

func (t *tx) saveLines() error {
	for name, n := range t.lines {
		if err := t.saveLine(name.lane, name.key, n); err != nil {
			return err
		}
	}
	return nil
}
