package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/google/btree"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	memTableBytes = 16 << 20
	cacheBytes    = 96 << 20 // Pebble takes the memtables out of this
	// saturatedSyncPause lets more writes share an fsync while the processors have other work anyway.
	saturatedSyncPause = 300 * time.Microsecond
)

// engine is one opening of the database, with all that is remembered about it. After a disk
// failure the whole of it is thrown away, so memory is never ahead of the disk.
type engine struct {
	db     *pebble.DB
	fuse   *fuse
	folder folder
	logger *slog.Logger

	clock     clock
	admission admission
	catalog   catalog
	janitor   janitor
	recent    recent
	// spareNodes is shared by all windows.
	spareNodes *btree.FreeListG[slot]

	lanesMu   sync.Mutex
	lanes     map[model.ID]*lane
	resting   map[model.ID]bool // those that hold something and are not in lanes
	windows   atomic.Int64      // how many share windowBudget
	watched   atomic.Int64      // keys in remembered key sets
	holdersMu sync.Mutex        // orders the changes to shared payloads' holder counts

	running context.Context // ends when the engine is closed
	stop    context.CancelCauseFunc
}

func openEngine(f folder, create bool, opts Options) (*engine, error) {
	e := &engine{
		fuse:   newFuse(&zeroedLogs{FS: f.fs}),
		folder: f,
		logger: opts.Logger,
		lanes:  map[model.ID]*lane{},

		spareNodes: btree.NewFreeListG[slot](maxSpareNodes),
	}
	var err error
	if e.db, err = pebble.Open(f.path(databaseDir), e.pebbleOptions(create, opts.Saturated)); err != nil {
		return nil, e.explainOpen(err)
	}
	if err = errors.Join(e.catalog.open(e.db), e.clock.open(e.db), e.findResting(), e.fuse.cause()); err != nil {
		return nil, errors.Join(err, e.db.Close())
	}
	e.running, e.stop = context.WithCancelCause(context.Background())
	e.startJanitor()
	return e, nil
}

func (e *engine) explainOpen(err error) error {
	if cause := e.fuse.cause(); cause != nil {
		return cause
	}
	_, ofPath := errors.AsType[*fs.PathError](err)
	_, ofCall := errors.AsType[syscall.Errno](err)
	if (ofPath || ofCall) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fmt.Errorf("%w; restore a backup into an empty folder (%w)", ErrDamaged, err)
}

func (e *engine) pebbleOptions(create bool, saturated func() bool) *pebble.Options {
	opts := &pebble.Options{
		FS:                 e.fuse,
		Logger:             pebbleLogger{e.logger},
		ErrorIfNotExists:   !create,
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          cacheBytes,
		MemTableSize:       memTableBytes,
		// Writes are refused by admission, not stalled: a stall would hold up deletes too.
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       1000,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				if e.fuse.cause() == nil {
					e.logger.Error("the store's background work failed", "error", err)
				}
			},
			// The read that met the damage fails. By default the whole process would.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				if e.fuse.cause() == nil {
					e.logger.Error("a file of the store is damaged", "file", info.Path, "error", info.Details)
				}
			},
		},
	}
	opts.WALMinSyncInterval = func() time.Duration {
		if saturated != nil && saturated() {
			return saturatedSyncPause
		}
		return 0
	}
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	// A backlog is written at both ends, so each compaction of level 0 rewrites much that has not
	// changed. Making them rarer, and making none just for tombstones (a share that cannot be
	// reached) or for reads, cuts the rewriting to a third. Claims walk no tombstones anyway.
	opts.L0CompactionThreshold = 8
	opts.Experimental.TombstoneDenseCompactionThreshold = 2
	opts.Experimental.ReadSamplingMultiplier = -1
	// The row writer pools channels, which cannot pass from one synctest bubble to another.
	opts.Experimental.EnableColumnarBlocks = func() bool { return true }
	opts.Experimental.CompactionScheduler = &scheduler{fuse: e.fuse}
	return opts
}

// close ends the engine, which no call is using. Waiters return cause.
func (e *engine) close(cause error) error {
	e.stop(cause)
	<-e.janitor.stopped
	return errors.Join(e.db.Close(), e.fuse.cause())
}

// barrier returns once everything that could be read before it is durable.
func (e *engine) barrier() error { return e.db.LogData(nil, pebble.Sync) }

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("pebble", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return. The fuse keeps write errors away from it, which leaves broken invariants.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
