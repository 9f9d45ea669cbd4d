package group

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// FilterHold is how long after its last use a group's filter keeps others out.
	FilterHold = 30 * time.Second
	// useGrain is how often a use is written down. The hold may be that much shorter.
	useGrain = 2 * time.Second
	// troubleMemory is how long a refused filter is remembered after it was last offered.
	troubleMemory = time.Hour
	maxRivals     = 8
	maxFormer     = 4
)

// filterUse says which filter a group's consumers use. Its record decides between racing filters;
// the group's own then follows.
type filterUse struct {
	Filter model.Filter `json:"filter,omitzero"`
	Used   time.Time    `json:"used,omitzero"`
	// Owed is from when the group lacks what only Filter passes.
	Owed time.Time `json:"owed,omitzero"`
	FilterStatus
}

// FilterStatus tells of the filters that a group has lately refused.
type FilterStatus struct {
	// Rivals differ from the filter that live consumers use.
	Rivals []Rival `json:"rivals,omitempty"`
	// BadFilter says what is wrong with the expression that a consumer offered at BadFilterAt.
	BadFilter   string    `json:"badFilter,omitempty"`
	BadFilterAt time.Time `json:"badFilterAt,omitzero"`
}

// Rival is a filter that has been refused from Since to Last.
type Rival struct {
	Filter model.Filter `json:"filter,omitzero"`
	Since  time.Time    `json:"since"`
	Last   time.Time    `json:"last"`
}

// chooser says who chose a filter.
type chooser int

const (
	// byDefault is a consumer that takes the group's filter, whichever that is.
	byDefault chooser = iota
	byConsumer
	// byOwner does not wait for the consumers of the old filter.
	byOwner
)

// useFilter records a use of wanted, which takes over if no other filter is in use.
func (gs *Groups) useFilter(ctx context.Context, who model.Caller, topic *model.Topic, group *model.Group, wanted model.Filter, by chooser) error {
	scope, now := group.ID.String(), gs.dir.Now().UTC()
	use, err := gs.filterUses.Get(ctx, scope, catalog.SoleRecord)
	if err != nil {
		return err
	}
	if use == nil || by == byOwner || !filter.Same(use.Filter, wanted) || now.Sub(use.Used).Abs() >= useGrain {
		use, err = gs.filterUses.Update(ctx, scope, catalog.SoleRecord, func(use *filterUse) (*filterUse, error) {
			use = cmp.Or(use, &filterUse{Filter: group.Filter})
			use.offer(wanted, by, now)
			return use, nil
		})
	}
	switch {
	case err != nil || by == byDefault:
		return err
	case !filter.Same(use.Filter, wanted):
		return model.Errorf(model.FilterConflict,
			"live consumers of the group %q use the filter %s, not %s; it can take over %.0f seconds after the last of them stops",
			group.Name, describe(use.Filter), describe(wanted), FilterHold.Seconds())
	case !filter.Same(group.Filter, wanted):
		return gs.switchFilter(ctx, who, topic, group, use)
	}
	return nil
}

func (u *filterUse) offer(wanted model.Filter, by chooser, now time.Time) {
	u.forgetOldTrouble(now)
	rival := slices.IndexFunc(u.Rivals, func(r Rival) bool { return filter.Same(r.Filter, wanted) })
	switch {
	case filter.Same(u.Filter, wanted):
		if now.Sub(u.Used).Abs() >= useGrain {
			u.Used = now
		}
	case by == byOwner || now.Sub(u.Used) >= FilterHold:
		u.Filter, u.Owed, u.Used = wanted, u.Used, now
		if rival >= 0 {
			u.Owed = model.Earlier(u.Owed, u.Rivals[rival].Since)
			u.Rivals = slices.Delete(u.Rivals, rival, rival+1)
		}
	case by == byDefault:
	case rival < 0:
		u.Rivals = append(u.Rivals[max(len(u.Rivals)-maxRivals+1, 0):], Rival{Filter: wanted, Since: now, Last: now})
	case now.Sub(u.Rivals[rival].Last) >= useGrain:
		u.Rivals[rival].Last = now
	}
}

func (s *FilterStatus) forgetOldTrouble(now time.Time) {
	s.Rivals = slices.DeleteFunc(s.Rivals, func(r Rival) bool { return now.Sub(r.Last) > troubleMemory })
	if now.Sub(s.BadFilterAt) > troubleMemory {
		s.BadFilter, s.BadFilterAt = "", time.Time{}
	}
}

// switchFilter routes by the filter that has taken over, and backfills what it alone passes. What
// the old filter let in stays in the backlog.
func (gs *Groups) switchFilter(ctx context.Context, who model.Caller, topic *model.Topic, group *model.Group, use *filterUse) error {
	var switched bool
	ref := model.GroupRef(group.Topic, group.Name)
	changed, err := resource.Change(ctx, gs.dir, gs.dir.Catalog.Groups, topic.ID.String(), ref, func(g *model.Group) error {
		switched = g.ID == group.ID && !filter.Same(g.Filter, use.Filter)
		if !switched {
			return nil
		}
		now := gs.dir.Now().UTC()
		// A filter may have waited behind more than one other, so the backfill can reach back past the last.
		g.Former = append(g.Former[max(len(g.Former)-maxFormer+1, 0):], model.Coverage{
			Filter: g.Filter, From: g.FilterSince.Truncate(time.Millisecond), To: now.Truncate(time.Millisecond),
		})
		g.Filter, g.FilterSince = use.Filter, model.Later(use.Owed, g.Former[0].From)
		g.Touch(now)
		owe(g, now)
		return nil
	})
	if err != nil || !switched {
		return err
	}
	return gs.startLatestBackfill(ctx, who, topic, changed)
}

func (gs *Groups) noteBadFilter(ctx context.Context, group *model.Group, bad error) error {
	now := gs.dir.Now().UTC()
	_, err := gs.filterUses.Update(ctx, group.ID.String(), catalog.SoleRecord, func(use *filterUse) (*filterUse, error) {
		use = cmp.Or(use, &filterUse{Filter: group.Filter})
		if now.Sub(use.BadFilterAt) >= useGrain {
			use.BadFilter, use.BadFilterAt = bad.Error(), now
		}
		return use, nil
	})
	return err
}

// FilterStatus returns the filters that a group has refused in the last hour.
func (gs *Groups) FilterStatus(ctx context.Context, group *model.Group) (FilterStatus, error) {
	use, err := gs.filterUses.Latest(ctx, group.ID.String(), catalog.SoleRecord)
	if use == nil {
		return FilterStatus{}, err
	}
	use.forgetOldTrouble(gs.dir.Now())
	return use.FilterStatus, nil
}

func describe(f model.Filter) string {
	return fmt.Sprintf("%s %q", cmp.Or(f.Type, model.TagFilter), cmp.Or(f.Expression, "*"))
}
