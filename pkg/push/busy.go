package push

import (
	"context"
	"encoding/json"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// Busy returns up to limit subscriptions, of any account, that have pushes waiting. Its cost
// follows their number, not that of all subscriptions. An element is nil if it has been deleted.
func (p *Pusher) Busy(ctx context.Context, limit int) ([]*model.Subscription, error) {
	specs, err := p.agenda.Pending(ctx, TaskKind, limit)
	if err != nil {
		return nil, err
	}
	subs := make([]*model.Subscription, len(specs))
	return subs, parallel.Each(len(specs), func(i int) error {
		var spec taskSpec
		err := json.Unmarshal(specs[i], &spec)
		if err == nil {
			subs[i], err = p.catalog.Subscriptions.Get(ctx, spec.Topic.String(), spec.Name)
		}
		return err
	})
}
