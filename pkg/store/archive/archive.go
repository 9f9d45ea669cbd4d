// Package archive writes a store's dump as a backup, and reads it back. Both stream, and hold one
// segment in memory. docs/storage.md describes the format.
package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/kurir-mq/kurir/pkg/store"
)

// A backup is a tar archive of these files, in this order. Format 1 was a copy of an embedded store.
const (
	formatFile  = "kurir-backup"
	segmentFile = "pieces/%08d.zst"
	digestFile  = "SHA256"

	formatVersion = 2
	formatText    = "kurir backup format %d\n"
)

const (
	// A segment ends with the piece that takes it to segmentBytes.
	segmentBytes = 1 << 20
	// maxSegment is far above the largest piece. It bounds what a damaged size can make a reader allocate.
	maxSegment = 128 << 20
)

var (
	errCutShort = errors.New("the archive is cut short")
	errDamaged  = errors.New("the archive is damaged")
	errNewer    = errors.New("the archive was written by a newer kurir; upgrade kurir")
)

// Write writes a backup. It writes nothing before the dump has given a segment or has ended, and
// after an error what it wrote is refused by Read.
func Write(w io.Writer, dump store.Dump) error {
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	out := writer{files: tar.NewWriter(w), digest: sha256.New(), packer: packer}
	err = dump(func(p *store.Piece) error {
		if out.segment = appendPiece(out.segment, p); len(out.segment) < segmentBytes {
			return nil
		}
		return out.flush()
	})
	if err == nil {
		err = out.flush()
	}
	if err == nil {
		err = out.add(digestFile, digestText(out.digest))
	}
	if err != nil {
		return err
	}
	return out.files.Close()
}

func digestText(digest hash.Hash) []byte { return fmt.Appendf(nil, "%x\n", digest.Sum(nil)) }

type writer struct {
	files           *tar.Writer
	digest          hash.Hash
	packer          *zstd.Encoder
	segment, packed []byte
	segments        int
}

func (w *writer) flush() error {
	if w.segments == 0 {
		if err := w.add(formatFile, fmt.Appendf(nil, formatText, formatVersion)); err != nil {
			return err
		}
	}
	w.segments++
	w.packed, w.segment = w.packer.EncodeAll(w.segment, w.packed[:0]), w.segment[:0]
	return w.add(fmt.Sprintf(segmentFile, w.segments), w.packed)
}

func (w *writer) add(name string, content []byte) error {
	w.digest.Write(content)
	header := tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(content)), Mode: 0o600, ModTime: time.Now()}
	if err := w.files.WriteHeader(&header); err != nil {
		return err
	}
	_, err := w.files.Write(content)
	return err
}

// Recognises reports whether r starts as Write's archives do. It consumes nothing.
func Recognises(r *bufio.Reader) bool {
	start, _ := r.Peek(len(formatFile) + 1) // a failure shows again at the next read
	return string(start) == formatFile+"\x00"
}

// Verify reads a backup to its end, and returns an error unless it is whole.
func Verify(r io.Reader) error { return readSegments(r, func([]byte) error { return nil }) }

// Read returns the dump in a backup, which can be walked once. Each segment is checked before its
// pieces are shown, but only the end shows that none is missing.
func Read(r io.Reader) store.Dump {
	return func(visit func(*store.Piece) error) error {
		unpacker, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxSegment))
		if err != nil {
			return err
		}
		defer unpacker.Close()
		return readSegments(r, func(packed []byte) error {
			// The pieces point into the segment, so each segment is a new slice.
			segment, err := unpacker.DecodeAll(packed, nil)
			if err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err)
			}
			return eachPiece(segment, visit)
		})
	}
}

func readSegments(r io.Reader, use func(packed []byte) error) error {
	files, digest := tar.NewReader(r), sha256.New()
	var content bytes.Buffer
	for n := 0; ; n++ {
		name, err := readFile(files, &content)
		switch {
		case err != nil:
		case n == 0 && name == formatFile:
			err = checkFormat(content.String())
		case n > 0 && name == fmt.Sprintf(segmentFile, n):
			err = use(content.Bytes())
		case n > 0 && name == digestFile && bytes.Equal(content.Bytes(), digestText(digest)):
			return checkEnd(files)
		case name == digestFile:
			err = fmt.Errorf("%w: its contents do not match its checksum", errDamaged)
		default:
			err = fmt.Errorf("%w: it holds %.100q out of place", errDamaged, name)
		}
		if err != nil {
			return err
		}
		digest.Write(content.Bytes())
	}
}

func readFile(files *tar.Reader, content *bytes.Buffer) (name string, err error) {
	header, err := files.Next()
	if err != nil {
		return "", explain(err)
	}
	if header.Size > maxSegment {
		return "", fmt.Errorf("%w: its file %.100q is too large", errDamaged, header.Name)
	}
	content.Reset()
	_, err = content.ReadFrom(files)
	return header.Name, explain(err)
}

func checkEnd(files *tar.Reader) error {
	switch _, err := files.Next(); {
	case err == nil:
		return fmt.Errorf("%w: a file follows its checksum", errDamaged)
	case errors.Is(err, io.EOF):
		return nil
	default:
		return explain(err)
	}
}

func checkFormat(text string) error {
	var version int
	if _, err := fmt.Sscanf(text, formatText, &version); err != nil || version < formatVersion {
		return fmt.Errorf("%w: it names no format", errDamaged)
	}
	if version > formatVersion {
		return errNewer
	}
	return nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case errors.Is(err, tar.ErrHeader):
		return errDamaged
	}
	return err
}
