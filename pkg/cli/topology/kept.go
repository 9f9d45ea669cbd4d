package topology

import (
	"context"
	"slices"
	"strconv"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/client"
)

const pausedKey = "paused"

// keptKeys are settings that MNS clients give. Like a pause, each stays as it is unless the file names it.
var keptKeys = []string{"pollingWaitSeconds", "mnsPath"}

// leaveAlone takes out of a resource's completed settings the kept ones that its file does not give.
func leaveAlone(r *resource, completed any) {
	for _, s := range setting.Of(completed) {
		if _, given := r.lines[s.Name]; !given && slices.Contains(keptKeys, s.Name) {
			s.Set(nil)
		}
	}
}

func (r *resource) isPaused() bool { return r.paused != nil && *r.paused }

func (p *parser) pause(r *resource, e entry) {
	value, err := p.value(r, &setting.Declaration{Kind: setting.Switch}, e.value)
	if err != nil {
		p.add(e.line, "%v: %s: %v", r.Ref, pausedKey, err)
		return
	}
	r.paused = new(value.(bool))
}

func (c *Change) comparePause(r *resource, wasPaused bool) {
	if r.paused != nil && *r.paused != wasPaused {
		c.pause = r.paused
		c.Differences = append(c.Differences, Difference{pausedKey, strconv.FormatBool(wasPaused), strconv.FormatBool(*r.paused)})
	}
}

func (c *Change) applyPause(ctx context.Context, sub client.Subscription) error {
	switch {
	case c.pause == nil:
		return nil
	case *c.pause:
		return sub.Pause(ctx)
	default:
		return sub.Resume(ctx)
	}
}
