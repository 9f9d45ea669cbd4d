package embedded

import (
	"bytes"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// reclaimBytes is the least that is worth a compaction, and the most that a quiet round frees.
const reclaimBytes = 8 << 20

// reclaim turns deletes into free space. While writes flow Pebble does that itself, but it would
// leave a drained backlog on the disk of a server that is quiet, or that is refusing sends.
func (e *engine) reclaim() error {
	j := &e.janitor
	lately := j.freed.Swap(0)
	j.unreclaimed += lately
	free, reserve := e.diskRoom()
	// What was deleted before the store was opened is not counted.
	needed := free < 2*reserve && (j.unreclaimed > 0 || !j.compacted)
	worthwhile := lately < reclaimBytes && j.unreclaimed >= max(reclaimBytes, e.db.Metrics().Total().TablesSize/2)
	if !needed && !worthwhile {
		return nil
	}
	j.unreclaimed, j.compacted = 0, true
	return e.compactInSteps(reserve / 8)
}

// compactInSteps goes over about so many bytes at a time, since a compaction frees its input only
// once it has written its output.
func (e *engine) compactInSteps(step uint64) error {
	levels, err := e.db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Largest.UserKey, b.Largest.UserKey) })
	from, size := []byte{0}, uint64(0)
	for _, table := range tables {
		size += table.Size
		if to := table.Largest.UserKey; size >= step && bytes.Compare(from, to) < 0 {
			if err := e.db.Compact(e.running, from, to, true); err != nil {
				return err
			}
			from, size = after(to), 0
		}
	}
	return e.db.Compact(e.running, from, []byte{0xff}, true)
}
