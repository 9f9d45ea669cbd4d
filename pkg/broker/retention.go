package broker

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// retentionRepeatWindow is how long a Put that leaves the retention as it is may be the repeat of one
// that stored it and then failed. After that, the change's job is under way.
const retentionRepeatWindow = time.Minute

// retentionChange follows the retention of a queue or topic through one Put.
type retentionChange struct {
	b   *Broker
	who model.Caller
	ref model.Ref
	// begun says that the stored messages must be brought in line once the Put is stored.
	begun bool
}

func (c *retentionChange) begin(ctx context.Context, meta *model.Meta, old, next time.Duration, changed, lowered *time.Time) error {
	if next == old {
		c.begun = c.b.dir.Now().Sub(*changed) < retentionRepeatWindow
		return nil
	}
	err := c.b.Backlogs.ScheduleRetention(ctx, c.who, c.ref, meta)
	c.begun, *changed = true, c.b.dir.Now().UTC()
	if next < old {
		*lowered = *changed
	}
	return err
}
