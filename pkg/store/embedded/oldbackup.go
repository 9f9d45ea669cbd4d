package embedded

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// A backup of format 1 is a tar archive of Pebble's files, and then the format file.

// digestRecord is the PAX record, on an archive's last file, that holds the SHA-256 of the names
// and contents of all the others. It is a comment so that tar programs pass over it quietly.
const digestRecord = "comment"

// archivedFile matches the only paths that an archive may hold besides the format file.
var archivedFile = regexp.MustCompile(`^` + databaseDir + `/([A-Za-z0-9][A-Za-z0-9._-]*)$`)

// Unpack is Load for a backup of format 1.
func Unpack(archive io.Reader, dir string, opts Options) error {
	opts.complete()
	f := folder{fs: opts.FS, dir: dir}
	return f.restore(func() error { return f.sub(databaseDir).extract(tar.NewReader(archive)) })
}

func (f folder) extract(archive *tar.Reader) error {
	digest := sha256.New()
	for {
		header, err := archive.Next()
		if err != nil {
			return explainArchive(err)
		}
		if header.Name == formatFile {
			return f.finishExtract(archive, header.PAXRecords[digestRecord] == hex.EncodeToString(digest.Sum(nil)))
		}
		match := archivedFile.FindStringSubmatch(header.Name)
		if match == nil || header.Typeflag != tar.TypeReg {
			return fmt.Errorf("the archive is not a kurir backup: it holds %.100q", header.Name)
		}
		digest.Write([]byte(match[1]))
		if err := f.write(match[1], io.TeeReader(archive, digest)); err != nil {
			return explainArchive(err)
		}
	}
}

func (f folder) finishExtract(archive *tar.Reader, intact bool) error {
	format, err := io.ReadAll(io.LimitReader(archive, 1024))
	if err != nil {
		return explainArchive(err)
	}
	if err := checkFormat(bytes.NewReader(format)); err != nil {
		return fmt.Errorf("the archive: %w", err)
	}
	if _, err := archive.Next(); errors.Is(err, io.ErrUnexpectedEOF) {
		return explainArchive(err)
	} else if !errors.Is(err, io.EOF) || !intact {
		return errors.New("the archive is damaged: its contents do not match its checksum")
	}
	return f.sync()
}

func explainArchive(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the archive is cut short, or is not a kurir backup")
	case errors.Is(err, tar.ErrHeader):
		return errors.New("the archive is damaged, or is not a kurir backup")
	}
	return err
}
