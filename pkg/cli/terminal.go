package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, is := stream.(*os.File)
	return is && term.IsTerminal(int(file.Fd()))
}

// say tells the user something that is not the command's result.
func (s Streams) say(format string, args ...any) {
	fmt.Fprintln(s.Err, plainLines(fmt.Sprintf(format, args...)))
}

// Consent is the flag of a command that destroys something.
type Consent struct {
	Yes bool `short:"y" help:"Do not ask."`
}

// confirm asks on a terminal. Without one it refuses, since piped input is not consent.
func (c Consent) confirm(ctx context.Context, streams Streams, format string, args ...any) error {
	action := plain(fmt.Sprintf(format, args...))
	if c.Yes {
		return nil
	}
	if !isTerminal(streams.In) {
		return usage("this would %s; add --yes to go ahead", action)
	}
	fmt.Fprintf(streams.Err, "This will %s. Go ahead? [y/N] ", action)
	in := interruptible(ctx, streams.In)
	defer in.Close()
	answer, _ := bufio.NewReader(in).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

const readSize = 1 << 20

// interruptible returns a reader that fails when ctx ends, which a read of standard input would not.
func interruptible(ctx context.Context, in io.Reader) io.ReadCloser {
	reader, writer := io.Pipe()
	detach := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		defer detach()
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{in}, make([]byte, readSize))
		writer.CloseWithError(err)
	}()
	return reader
}

// open opens a file, or standard input.
func (s Streams) open(ctx context.Context, path string) (io.ReadCloser, error) {
	if path == standardStream {
		return interruptible(ctx, s.In), nil
	}
	return os.Open(path)
}

// progress shows a count on a terminal, and nothing elsewhere. A total of -1 is unknown.
func (s Streams) progress(doing string, total int) *progressbar.ProgressBar {
	return s.progressBar(doing, int64(total), progressbar.OptionShowIts(), 0)
}

// byteProgress is progress for the bytes that are written to it. Without a total its spinner also
// turns while none come, as when DynamoDB tables are read again. Closing it takes it off the screen.
func (s Streams) byteProgress(doing string, total int64) io.WriteCloser {
	return byteBar{s.progressBar(doing, total, progressbar.OptionShowBytes(true), 200*time.Millisecond)}
}

type byteBar struct{ *progressbar.ProgressBar }

// Write never fails, so that a file which grows past its total still reads as it is.
func (b byteBar) Write(p []byte) (int, error) {
	_ = b.Add(len(p))
	return len(p), nil
}

func (s Streams) progressBar(doing string, total int64, unit progressbar.Option, spin time.Duration) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(s.Err), progressbar.OptionSetVisibility(isTerminal(s.Err)),
		progressbar.OptionSetDescription(doing), progressbar.OptionShowCount(), unit,
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(spin), progressbar.OptionClearOnFinish(),
	)
}
