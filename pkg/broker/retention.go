package broker

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// retentionChange follows the retention of a queue or topic through one Put.
type retentionChange struct {
	b   *Broker
	who model.Caller
	ref model.Ref
	// begun says that the stored messages must be brought in line once the Put is stored.
	begun bool
}

func (c *retentionChange) begin(ctx context.Context, meta *model.Meta, old, next time.Duration, lowered *time.Time) error {
	c.begun = next != old
	if !c.begun {
		return nil
	}
	err := c.b.Backlogs.ScheduleRetention(ctx, c.who, c.ref, meta)
	if next < old {
		*lowered = c.b.dir.Now().UTC()
	}
	return err
}
