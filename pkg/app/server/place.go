package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/archive"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

// Place is a store that no server is using, to back up or to restore into.
type Place struct {
	// Data is an embedded store's folder. Without one, the store is the tables that Settings name.
	Data     string
	Settings app.Settings

	Log *slog.Logger
	// Progress returns what is to be given the bytes of a step as they are read. A size of -1 is unknown.
	Progress func(doing string, size int64) io.WriteCloser
}

// Backup writes an archive of the store, which must exist.
func (p *Place) Backup(ctx context.Context, now time.Time, w io.Writer) error {
	if p.Data != "" {
		s, err := embedded.Open(p.Data, embedded.Options{Logger: p.Log, Existing: true})
		if err != nil {
			return err
		}
		return errors.Join(archive.Write(w, s.Dump(ctx, now)), s.Close())
	}
	tables, err := p.tables(ctx)
	if err != nil {
		return err
	}
	tables.CreateTables = false
	s, err := dynamo.Open(ctx, tables)
	if err != nil {
		return err
	}
	return archive.Write(w, dynamo.Dump(ctx, now, s))
}

func (p *Place) tables(ctx context.Context) (dynamo.Config, error) {
	tables, err := app.DynamoDBConfig(ctx, p.Settings)
	tables.Logger = p.Log
	return tables, err
}

// Restore makes the store from a backup of any format. If that is a plain file, it is checked whole
// before the store is touched. Restore returns how many messages it left out because they had expired.
func (p *Place) Restore(ctx context.Context, now time.Time, backup io.Reader) (expired int64, err error) {
	size, in := int64(-1), bufio.NewReader(backup)
	file, isFile := backup.(*os.File)
	if isFile {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
	}
	if !archive.Recognises(in) {
		return p.restoreFormat1(ctx, now, in, size)
	}
	if size >= 0 {
		if err := p.watch(ctx, "Checking", io.NewSectionReader(file, 0, size), size, archive.Verify); err != nil {
			return 0, err
		}
	}
	err = p.watch(ctx, "Restoring", in, size, func(r io.Reader) error {
		return p.load(ctx, now, archive.Read(r).Unexpired(now, &expired))
	})
	return expired, err
}

func (p *Place) load(ctx context.Context, now time.Time, dump store.Dump) error {
	if p.Data != "" {
		return embedded.Load(ctx, now, dump, p.Data, embedded.Options{Logger: p.Log})
	}
	tables, err := p.tables(ctx)
	if err != nil {
		return err
	}
	return dynamo.Load(ctx, now, dump, tables)
}

// restoreFormat1 restores a copy of an embedded store's files. For DynamoDB it first turns that into
// a backup of the current format, in a temporary folder.
func (p *Place) restoreFormat1(ctx context.Context, now time.Time, backup io.Reader, size int64) (expired int64, err error) {
	unpack := func(dir string) error {
		return p.watch(ctx, "Unpacking", backup, size, func(r io.Reader) error {
			return embedded.Unpack(r, dir, embedded.Options{Logger: p.Log})
		})
	}
	if p.Data != "" {
		return 0, unpack(p.Data)
	}
	temporary, err := os.MkdirTemp("", "kurir-restore-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(temporary)
	old := Place{Data: filepath.Join(temporary, "data"), Log: p.Log}
	if err := unpack(old.Data); err != nil {
		return 0, errors.Unwrap(err) // the temporary folder means nothing to the user
	}
	converted, err := os.Create(filepath.Join(temporary, "backup"))
	if err != nil {
		return 0, err
	}
	defer converted.Close()
	progress := p.Progress("Converting", -1)
	// No time is given, so that Restore is the one to count what has expired.
	err = errors.Join(old.Backup(ctx, time.Time{}, io.MultiWriter(converted, progress)), progress.Close())
	if err == nil {
		_, err = converted.Seek(0, io.SeekStart)
	}
	if err != nil {
		return 0, err
	}
	// The open file stays readable, so a kill in the long step that follows leaves no secrets behind.
	_ = os.RemoveAll(temporary)
	return p.Restore(ctx, now, converted)
}

// watch gives read a reader that shows its progress, and that fails once ctx ends.
func (p *Place) watch(ctx context.Context, doing string, r io.Reader, size int64, read func(io.Reader) error) error {
	progress := p.Progress(doing, size)
	defer progress.Close()
	return read(readerFunc(func(b []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return io.TeeReader(r, progress).Read(b)
	}))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }
