package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// server is a process under test.
type server struct {
	door
	data    string
	command func() *exec.Cmd
	// profiles is the folder for CPU profiles, if they are wanted.
	profiles string

	cmd *exec.Cmd
	// facts are the attributes of the log line that said it was ready.
	facts map[string]string
	ended chan struct{}
	// client is what the drivers of a client library share.
	client      any
	closeClient func()
}

// serve runs a server on an empty folder for as long as use takes.
func (b *bench) serve(through door, command func(data string) *exec.Cmd, use func(*server) error) error {
	data, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data)
	s := &server{door: through, data: data, command: func() *exec.Cmd { return command(data) }}
	if err = s.start(); err == nil {
		defer s.kill()
		err = use(s)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", through.name, err)
	}
	return nil
}

// start returns once the server is ready. Whatever else it logs is passed on, routine aside.
func (s *server) start() error {
	s.cmd, s.ended = s.command(), make(chan struct{})
	logs, err := s.cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	ready := make(chan map[string]string, 1)
	go func() {
		defer close(s.ended)
		for lines := bufio.NewScanner(logs); lines.Scan(); {
			var record map[string]string
			_ = json.Unmarshal(lines.Bytes(), &record) // attributes that are not text are not needed
			if record["msg"] == "ready" {
				ready <- record
			} else if record["level"] != "INFO" && !strings.HasPrefix(record["msg"], "the breaker opened") {
				fmt.Fprintln(os.Stderr, lines.Text())
			}
		}
		_ = s.cmd.Wait()
	}()
	select {
	case s.facts = <-ready:
		return nil
	case <-s.ended:
		return errors.New("the server ended before it was ready")
	}
}

func (s *server) kill() {
	if s.closeClient != nil {
		s.closeClient()
	}
	s.client, s.closeClient = nil, nil
	if s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		<-s.ended
	}
}

// with lends use a connection of the driver type that dial makes.
func with[D driver](s *server, dial func(*server) (driver, error), use func(D) error) error {
	d, err := dial(s)
	if err != nil {
		return err
	}
	defer d.close()
	return use(d.(D))
}

// peakMegabytes returns the most memory that the process has had resident. It needs Linux.
func (s *server) peakMegabytes() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	peak, _, _ := newField("VmHWM:*kB").next(status)
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(string(peak)), 64)
	return kibibytes * 1024 / 1e6, err
}

func (s *server) diskMegabytes() (total float64) {
	// Files come and go during the walk, and those that went take no room.
	_ = filepath.WalkDir(s.data, func(_ string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil {
			total += float64(info.Size()) / 1e6
		}
		return nil
	})
	return total
}
