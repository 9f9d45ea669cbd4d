package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/alecthomas/kong"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
)

// standardStream is the file name of standard input or output.
const standardStream = "-"

// StoreFlags choose the store of a command that opens one itself. --store has no variable, so that
// a server's environment cannot send a restore somewhere that its command line does not show.
type StoreFlags struct {
	Store            string    `default:"embedded" enum:"embedded,dynamodb" help:"embedded or dynamodb."`
	TablePrefix      app.Scope `env:"KURIR_TABLE_PREFIX" default:"kurir" help:"What the DynamoDB tables' names start with: on Lambda, the stack's name."`
	DynamoDBEndpoint app.URL   `name:"dynamodb-endpoint" env:"KURIR_DYNAMODB_ENDPOINT" placeholder:"URL" help:"A DynamoDB-compatible server to use instead of AWS."`
}

func (f *StoreFlags) onDynamoDB() bool { return f.Store == "dynamodb" }

// AfterApply is kong's hook. It refuses flags that would be ignored, but not their variables.
func (f *StoreFlags) AfterApply(parsed *kong.Context) error {
	for _, given := range parsed.Path {
		switch {
		case given.Flag == nil:
		case given.Flag.Name == "data" && f.onDynamoDB():
			return errors.New("--data is the embedded store's folder, and cannot go with --store dynamodb")
		case (given.Flag.Name == "table-prefix" || given.Flag.Name == "dynamodb-endpoint") && !f.onDynamoDB():
			return fmt.Errorf("--%s needs --store dynamodb", given.Flag.Name)
		}
	}
	return nil
}

// place returns the tables or else the folder.
func (f *StoreFlags) place(streams Streams, folder string) (place *server.Place, err error) {
	place = &server.Place{
		Settings: app.Settings{TablePrefix: f.TablePrefix, DynamoDBEndpoint: f.DynamoDBEndpoint},
		Log:      slog.New(slog.NewTextHandler(streams.Err, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Progress: streams.byteProgress,
	}
	if !f.onDynamoDB() {
		place.Data, err = server.DataFolder(folder)
	}
	return place, err
}

// ofStore marks a failure as that of the tables' server, which is the only one that a store calls.
func (f *StoreFlags) ofStore(err error) error {
	switch {
	case err == nil:
		return nil
	case f.DynamoDBEndpoint != "":
		return elsewhereError{err, "--dynamodb-endpoint"}
	}
	return elsewhereError{err, "AWS_REGION"}
}

type backupCommand struct {
	Connection
	StoreFlags
	File string `arg:"" help:"The archive to write, or - for standard output."`
	Data string `type:"path" placeholder:"DIR" help:"Read the folder of a stopped server, instead of calling a running one."`
}

func (c *backupCommand) Run(ctx context.Context, streams Streams) error {
	if c.File == standardStream && isTerminal(streams.Out) {
		return usage("a backup holds secrets and raw message bodies, so it is not written to a terminal: name a file, or redirect the output")
	}
	write := func(w io.Writer) error {
		progress := streams.byteProgress("Saving", -1)
		defer progress.Close()
		return c.write(ctx, streams, io.MultiWriter(w, progress))
	}
	if c.File == standardStream {
		return write(streams.Out)
	}
	size, err := saveBackup(c.File, write)
	if err != nil {
		return fmt.Errorf("back up to %s: %w", c.File, err)
	}
	streams.say("Saved %d bytes to %s. It holds messages and secrets: keep it private.", size, c.File)
	return nil
}

func (c *backupCommand) write(ctx context.Context, streams Streams, w io.Writer) error {
	if c.onDynamoDB() || c.Data != "" {
		place, err := c.place(streams, c.Data)
		if err != nil {
			return err
		}
		return c.ofStore(place.Backup(ctx, time.Now(), w))
	}
	api, err := c.connect(&http.Client{}) // a backup takes as long as the store is large
	if err == nil {
		_, err = api.Backup(ctx, w)
	}
	return err
}

// saveBackup replaces an earlier backup at path only with a whole one.
func saveBackup(path string, write func(io.Writer) error) (size int64, err error) {
	// The rename would replace a link, and leave the backup that it leads to out of date.
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return 0, errors.New("that is not a plain file or a link to one; name one, or - for standard output")
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return 0, err
	}
	defer folder.Close()
	partial, err := os.CreateTemp(folder.Name(), filepath.Base(path)+".partial-*")
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial.Name())
	if err = write(partial); err == nil {
		size, err = partial.Seek(0, io.SeekCurrent)
	}
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return 0, err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return 0, err
	}
	_ = folder.Sync() // keeps the new name through a power cut, on the systems that can
	return size, nil
}

type restoreCommand struct {
	StoreFlags
	File string `arg:"" help:"An archive from kurir backup, or - for standard input."`
	Data string `env:"KURIR_DATA" type:"path" placeholder:"DIR" help:"The folder to make, which must be empty or absent (default: ~/.kurir/data)."`
}

func (c *restoreCommand) Run(ctx context.Context, streams Streams) error {
	place, err := c.place(streams, c.Data)
	if err != nil {
		return err
	}
	archive, err := streams.open(ctx, c.File)
	if err != nil {
		return err
	}
	defer archive.Close()
	expired, err := place.Restore(ctx, time.Now(), archive)
	if err != nil {
		return c.ofStore(err)
	}
	if expired > 0 {
		streams.say("Left out %s whose retention has ended.", messages(int(expired)))
	}
	if c.onDynamoDB() {
		streams.say("Restored into the tables %s-*. They are ready to be served.", c.TablePrefix)
	} else {
		streams.say("Restored. Serve it with: kurir serve --data %q", place.Data)
	}
	return nil
}
