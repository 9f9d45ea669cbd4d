package embedded

import (
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// zeroAhead is how far a new write-ahead log is filled with zeros ahead of its end.
const zeroAhead = 256 << 10

var zeros [zeroAhead]byte

// zeroedLogs is a file system whose new write-ahead logs are written over zeros. An fsync that makes a
// file longer must save its new blocks and size too, and takes about twice as long as one that does
// not. Pebble reuses its old logs for that reason, but has none until it has written some 60 MB.
type zeroedLogs struct{ vfs.FS }

func (fs zeroedLogs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	return &zeroedLog{File: file}, nil
}

func (fs zeroedLogs) Unwrap() vfs.FS { return fs.FS }

type zeroedLog struct {
	vfs.File
	// synced is where the last fsync found the end, and size is the end of the zeros.
	end, synced, size int64
}

func (f *zeroedLog) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.end += int64(n)
	return n, err
}

// SyncData adds zeros if the file has grown anyway, unless the writes are too large to gain by it.
func (f *zeroedLog) SyncData() error {
	if f.end > f.size && f.end-f.synced < zeroAhead/4 {
		// The zeros only save time, so a disk without room for them is no failure.
		n, _ := f.WriteAt(zeros[:], f.end)
		f.size = f.end + int64(n)
	}
	f.synced = f.end
	return f.File.SyncData()
}
