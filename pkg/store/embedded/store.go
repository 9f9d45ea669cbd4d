// Package embedded is the store that lives in a local folder, on Pebble. docs/storage-embedded.md
// describes its layout.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// reopenPause is the least time between two tries to get over a disk failure.
const reopenPause = time.Second

// ErrClosed is what every call returns after Close.
var ErrClosed = errors.New("the store is closed")

// errDiskFailed leaves the cause to the log, as it holds the server's paths.
var errDiskFailed = model.Errorf(model.Busy, "the server cannot write to its disk; try again later")

// Options adjusts Open. The zero value is ready to use.
type Options struct {
	// FS holds the folder. Nil means the disk.
	FS vfs.FS
	// Logger hears of disk failures and recoveries. Nil means slog's default.
	Logger *slog.Logger
	// Existing refuses a folder that holds no store, instead of making one.
	Existing bool
	// Saturated, unless nil, reports whether work is waiting for a processor. Fsyncs are then spaced out.
	Saturated func() bool
}

func (o *Options) complete() {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
}

// Store implements store.Store for one process.
type Store struct {
	folder  folder
	options Options
	lock    io.Closer

	// mu is read-locked by each call, and locked to replace or close the engine.
	mu       sync.RWMutex
	engine   *engine // nil while the disk is failing, and once closed
	reopenAt time.Time
	closed   bool
}

var _ store.Store = (*Store)(nil)

// Open opens the store in dir, making one if dir is empty or absent. It never changes a folder that
// holds anything else.
func Open(dir string, opts Options) (*Store, error) {
	opts.complete()
	s := &Store{folder: folder{fs: opts.FS, dir: dir}, options: opts}
	if err := s.open(); err != nil {
		return nil, errors.Join(fmt.Errorf("data folder %s: %w", dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) open() error {
	fresh, err := s.folder.inspect()
	if err != nil {
		return err
	}
	if fresh && s.options.Existing {
		return ErrNoStore
	}
	if s.lock, err = s.folder.lock(); err != nil {
		return err
	}
	if fresh {
		err = s.folder.beginCreate(pendingFormat)
	} else {
		err = s.folder.removeCheckpoints()
	}
	if err != nil {
		return err
	}
	if s.engine, err = openEngine(s.folder, fresh, s.options); err != nil {
		return err
	}
	if fresh {
		return s.folder.finishCreate(pendingFormat)
	}
	return nil
}

// Shared implements store.Store.
func (*Store) Shared() bool { return false }

// Close lets running calls finish, wakes waiters and releases the folder. It may be called twice.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var err error
	if s.engine != nil {
		err = s.engine.close(ErrClosed)
		s.engine = nil
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// call runs one operation on a working engine. The engine hides disk failures from Pebble, so this
// is where they reach the caller: nothing counts as done or found once one has happened.
func call[T any](ctx context.Context, s *Store, operation func(*engine) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	s.mu.RLock()
	if !s.working() {
		s.mu.RUnlock()
		s.reopen()
		s.mu.RLock()
	}
	defer s.mu.RUnlock()
	if s.closed {
		return none, ErrClosed
	}
	if !s.working() {
		return none, errDiskFailed
	}
	result, err := operation(s.engine)
	if !s.working() {
		return none, errDiskFailed
	}
	if err != nil {
		return none, err
	}
	return result, nil
}

// do is call for an operation without a result.
func do(ctx context.Context, s *Store, operation func(*engine) error) error {
	_, err := call(ctx, s, func(e *engine) (struct{}, error) { return struct{}{}, operation(e) })
	return err
}

func (s *Store) working() bool { return s.engine != nil && s.engine.fuse.cause() == nil }

// reopen replaces a failed engine, which recovers from the disk as it would after a crash.
func (s *Store) reopen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.working() {
		return
	}
	if s.engine != nil {
		s.options.Logger.Error("the store cannot write to its disk, and refuses calls until it can",
			"error", s.engine.close(errDiskFailed))
		s.engine = nil
	}
	if time.Now().Before(s.reopenAt) {
		return
	}
	reopened, err := openEngine(s.folder, false, s.options)
	s.reopenAt = time.Now().Add(reopenPause)
	if err != nil {
		s.options.Logger.Error("the store cannot be reopened yet", "error", err)
		return
	}
	s.engine = reopened
	s.options.Logger.Info("the store has recovered")
}
