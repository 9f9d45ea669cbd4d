package embedded

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	formatVersion = 1
	formatText    = "kurir store format %d\n"

	formatFile       = "FORMAT"
	pendingFormat    = "FORMAT.new" // is in a store whose creation has not finished
	restoringFormat  = "RESTORING"  // is in a store whose restore has not finished
	lockFile         = "LOCK"
	databaseDir      = "db"
	checkpointPrefix = "checkpoint-"

	folderMode = 0o700
)

// The reasons for which a folder or an archive is refused.
var (
	ErrInUse       = errors.New("it is in use by another kurir process")
	ErrNewerFormat = errors.New("it was written by a newer kurir")
	ErrDamaged     = errors.New("the store is damaged")
	ErrNotEmpty    = errors.New("it is not empty")
	ErrNoStore     = errors.New("there is no kurir store in it")
)

// litter is what a folder may hold and still count as empty.
var litter = []string{lockFile, "lost+found", ".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".keep"}

// folder is the data folder: a format file, a lock and Pebble's own folder.
type folder struct {
	fs  vfs.FS
	dir string
}

func (f folder) path(names ...string) string {
	return f.fs.PathJoin(append([]string{f.dir}, names...)...)
}

// contents lists the folder, which need not exist, without its litter.
func (f folder) contents() ([]string, error) {
	names, err := f.fs.List(f.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(litter, name) }), nil
}

// inspect reports whether a store has yet to be made here, and writes nothing.
func (f folder) inspect() (fresh bool, err error) {
	names, err := f.contents()
	switch {
	case err != nil:
		return false, err
	case slices.Contains(names, formatFile):
		file, err := f.fs.Open(f.path(formatFile))
		if err != nil {
			return false, err
		}
		return false, errors.Join(checkFormat(file), file.Close())
	case slices.Contains(names, restoringFormat):
		return false, store.ErrHalfRestored
	case len(names) == 0 || slices.Contains(names, pendingFormat):
		return true, nil
	}
	return false, fmt.Errorf("%w (it holds %q) and is not a kurir store, having no %s file; choose an empty folder",
		ErrNotEmpty, names[0], formatFile)
}

func checkFormat(file io.Reader) error {
	var version int
	if _, err := fmt.Fscanf(file, formatText, &version); err != nil || version < 1 {
		return fmt.Errorf("%w: its %s file names no format", ErrDamaged, formatFile)
	}
	if version > formatVersion {
		return fmt.Errorf("%w, in format %d, and this one reads up to format %d; upgrade kurir",
			ErrNewerFormat, version, formatVersion)
	}
	return nil
}

// make creates the folder so that it, and any parent that it needs, survives a power cut.
func (f folder) make() error {
	if _, err := f.fs.Stat(f.dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := folder{fs: f.fs, dir: f.fs.PathDir(f.dir)}
	if parent.dir != f.dir {
		if err := parent.make(); err != nil {
			return err
		}
	}
	if err := f.fs.MkdirAll(f.dir, folderMode); err != nil {
		return err
	}
	return parent.sync()
}

func (f folder) lock() (io.Closer, error) {
	if err := f.make(); err != nil {
		return nil, err
	}
	lock, err := f.fs.Lock(f.path(lockFile))
	if _, cannotCreate := errors.AsType[*fs.PathError](err); err != nil && !cannotCreate {
		return nil, fmt.Errorf("%w; stop that one or choose another folder (%w)", ErrInUse, err)
	}
	return lock, err
}

// beginCreate writes the format file under another name, which says what is under way.
func (f folder) beginCreate(pending string) error {
	if err := f.write(pending, strings.NewReader(fmt.Sprintf(formatText, formatVersion))); err != nil {
		return err
	}
	if err := f.sync(); err != nil {
		return err
	}
	return f.sub(databaseDir).make()
}

func (f folder) finishCreate(pending string) error {
	if err := f.fs.Rename(f.path(pending), f.path(formatFile)); err != nil {
		return err
	}
	return f.sync()
}

// removeCheckpoints clears away what a backup left when the process died.
func (f folder) removeCheckpoints() error {
	names, err := f.contents()
	for _, name := range names {
		if strings.HasPrefix(name, checkpointPrefix) {
			err = errors.Join(err, f.fs.RemoveAll(f.path(name)))
		}
	}
	return err
}

func (f folder) sub(name string) folder { return folder{fs: f.fs, dir: f.path(name)} }

func (f folder) write(name string, content io.Reader) error {
	file, err := f.fs.Create(f.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}

func (f folder) sync() error {
	dir, err := f.fs.OpenDir(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
