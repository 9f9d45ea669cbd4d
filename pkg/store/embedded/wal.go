package embedded

import (
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// zeroAhead is how far a new write-ahead log is filled with zeros ahead of its end.
const zeroAhead = 256 << 10

var zeros [zeroAhead]byte

// zeroedLogs is a file system whose new write-ahead logs are written over zeros. An fsync that makes a
// file longer must save its new blocks and size too, and takes about twice as long as one that does
// not. Pebble reuses its old logs for that reason, but has none until it has written some 60 MB.
type zeroedLogs struct {
	vfs.FS
	// writing holds the *zeroedLog of each name that is open for writing.
	writing sync.Map
}

func (fs *zeroedLogs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	return fs.track(name, &zeroedLog{File: file}), nil
}

// ReuseForWrite is called only for logs. One that is reused needs no zeros.
func (fs *zeroedLogs) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.ReuseForWrite(from, to, category)
	if err != nil {
		return nil, err
	}
	return fs.track(to, &zeroedLog{File: file, size: math.MaxInt64}), nil
}

func (fs *zeroedLogs) track(name string, log *zeroedLog) vfs.File {
	fs.writing.Store(name, log)
	log.untrack = func() { fs.writing.CompareAndDelete(name, log) }
	return log
}

// Open reads a log that is being written only as far as it goes now. A backup's copy could otherwise
// read what lies beyond the end, be overtaken by new writes, and so have a hole that counts as damage.
func (fs *zeroedLogs) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	log, writing := fs.writing.Load(name)
	file, err := fs.FS.Open(name, opts...)
	if err != nil || !writing {
		return file, err
	}
	return writtenPart{file, io.LimitReader(file, log.(*zeroedLog).end.Load())}, nil
}

func (fs *zeroedLogs) Unwrap() vfs.FS { return fs.FS }

type writtenPart struct {
	vfs.File
	limited io.Reader
}

func (f writtenPart) Read(p []byte) (int, error) { return f.limited.Read(p) }

type zeroedLog struct {
	vfs.File
	untrack func()
	end     atomic.Int64
	// synced is where the last fsync found the end, and size is the end of the zeros.
	synced, size int64
}

func (f *zeroedLog) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.end.Add(int64(n))
	return n, err
}

// SyncData adds zeros if the file has grown anyway, unless the writes are too large to gain by it.
func (f *zeroedLog) SyncData() error {
	end := f.end.Load()
	if end > f.size && end-f.synced < zeroAhead/4 {
		// The zeros only save time, so a disk without room for them is no failure.
		n, _ := f.WriteAt(zeros[:], end)
		f.size = end + int64(n)
	}
	f.synced = end
	return f.File.SyncData()
}

func (f *zeroedLog) Close() error {
	f.untrack()
	return f.File.Close()
}
