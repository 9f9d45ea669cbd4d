package embedded

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler runs one compaction at a time. Pebble's own wakes ten times a second even when idle.
type scheduler struct {
	fuse *fuse
	db   pebble.DBForCompaction

	mu       sync.Mutex
	running  bool
	refused  bool // Pebble asked while the grant was taken
	stopped  bool
	granting sync.RWMutex // read-locked while calling into Pebble, which Unregister waits out
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) Unregister() {
	s.granting.Lock()
	defer s.granting.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running || s.stopped || s.fuse.cause() != nil {
		s.refused = true
		return false, nil
	}
	s.running = true
	return true, s
}

// Done passes the grant to a waiting compaction, if there is one.
func (s *scheduler) Done() {
	s.granting.RLock()
	defer s.granting.RUnlock()
	for offer := s.keepGrant(true); offer; offer = s.keepGrant(false) {
		if s.db.Schedule(s) {
			return
		}
	}
}

func (s *scheduler) keepGrant(first bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = (first || s.refused) && !s.stopped && s.fuse.cause() == nil
	s.refused = false
	return s.running
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
