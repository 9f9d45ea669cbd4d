package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/fatih/color"
)

type icon struct {
	symbol string
	color  color.Attribute
}

var (
	published = icon{"→", color.FgCyan}
	delivered = icon{"✓", color.FgGreen}
	refused   = icon{"✗", color.FgRed}
)

// event is something that happened to a message, or an error that ends the demo.
type event struct {
	icon            icon
	who, body, note string
	err             error
}

func (e event) report(ctx context.Context, events chan<- event) {
	select {
	case events <- e:
	case <-ctx.Done():
	}
}

// screen prints in colour if the process's output is a terminal.
type screen struct {
	out   io.Writer
	began time.Time
}

func (s *screen) text(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func (s *screen) title(format string, args ...any) {
	s.text("\n%s", color.New(color.Bold).Sprintf(format, args...))
}

func (s *screen) event(e event) {
	s.text("%s  %s  %s  %s", color.New(color.Faint).Sprintf("%6.2fs", time.Since(s.began).Seconds()),
		color.New(e.icon.color).Sprintf("%s %-8s", e.icon.symbol, e.who), e.body, e.note)
}
