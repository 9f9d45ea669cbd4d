package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kurir-mq/kurir/pkg/model"
)

// sendLines sends each line that is not blank, from a file or from standard input.
func sendLines(ctx context.Context, streams Streams, path string, b *batcher) error {
	path = cmp.Or(path, standardStream)
	in, err := streams.open(ctx, path)
	if err != nil {
		return err
	}
	defer in.Close()
	b.unit, b.progress = "line", streams.progress("Sending", -1)
	if path == standardStream && isTerminal(streams.In) {
		streams.say("Type a message on each line. Ctrl-D ends.")
		b.progress = nil
	}
	err = b.addLines(ctx, in)
	if b.progress != nil {
		_ = b.progress.Clear()
	}
	if err == nil {
		streams.say("Sent %s.", messages(b.sent))
	}
	return err
}

func (b *batcher) addLines(ctx context.Context, in io.Reader) error {
	source := &flushingReader{in: in, flush: func() error { return b.flush(ctx) }}
	lines := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(source, readSize), unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, model.MaxBodyLimit+1)
	lines.Split(new(lineSplitter).split)
	number := 1
	var bad error
	// After a failed read, the scanner still yields the piece of a line that it has.
	for ; lines.Scan() && lines.Err() == nil; number++ {
		line := lines.Text()
		if strings.ContainsRune(line, 0) {
			bad = errors.New("a line holds a zero byte, so this is not UTF-8 text; --file sends any bytes")
			break
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		if err := b.add(ctx, number, line); err != nil {
			return err
		}
	}
	if source.failed != nil {
		return source.failed
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		bad = errors.New("a line is longer than the 4 MiB that a message can be")
	}
	if err := b.flush(ctx); err != nil {
		return err
	}
	bad = cmp.Or(bad, lines.Err())
	if bad != nil {
		return b.stoppedAt(number, bad)
	}
	return nil
}

// flushingReader sends what has been read before it waits for more, so that a slow pipe's lines
// do not wait for a full batch.
type flushingReader struct {
	in     io.Reader
	flush  func() error
	failed error
}

func (r *flushingReader) Read(p []byte) (int, error) {
	if r.failed == nil {
		r.failed = r.flush()
	}
	if r.failed != nil {
		return 0, r.failed
	}
	return r.in.Read(p)
}

// lineSplitter ends a line at LF, CRLF or CR, without waiting to see what follows a CR.
type lineSplitter struct {
	afterCR bool
	// searched keeps a long line from being searched again after each read.
	searched int
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	begin := 0
	if s.afterCR && bytes.HasPrefix(data, []byte("\n")) {
		begin = 1
	}
	from := max(begin, s.searched)
	if i := bytes.IndexAny(data[from:], "\r\n"); i >= 0 {
		s.afterCR, s.searched = data[from+i] == '\r', 0
		return from + i + 1, data[begin : from+i], nil
	}
	if atEOF && len(data) > begin {
		s.searched = 0
		return len(data), data[begin:], nil
	}
	s.searched = len(data)
	return 0, nil, nil
}
