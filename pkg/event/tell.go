package event

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// Singles is how many of an account's events are published one by one, after a calm. Later ones
	// wait for digests, at gaps that double from firstDigestGap to lastDigestGap.
	Singles        = 5
	calm           = 30 * time.Minute
	firstDigestGap = time.Minute
	lastDigestGap  = 15 * time.Minute

	// digestBytes keeps a digest within the body limit that a queue has by default.
	digestBytes = model.DefaultBodyLimit - 4<<10
	// refBytes is what a resource takes in JSON, apart from its names.
	refBytes = len(`{"kind":"subscription","topic":"","name":""},`)

	alarmTimeout = 5 * time.Second
)

// pace is how much an account has been told since its last calm. The JSON tags are the stored format.
type pace struct {
	Singles int `json:"singles,omitempty"`
	// Gap is the wait that led to the last digests.
	Gap  time.Duration `json:"gap,omitempty"`
	Last time.Time     `json:"last"`
	// Plan holds the messages that have been decided on, so that a worker who takes over sends the same.
	Plan []message `json:"plan,omitempty"`
}

// message is one publish: of an event, or of a digest of several.
type message struct {
	ID        model.ID   `json:"id"`
	Events    []model.ID `json:"events"`
	Published bool       `json:"published,omitempty"`
}

func (p *pace) Expiry() time.Time {
	if len(p.Plan) > 0 {
		return time.Time{}
	}
	return p.Last.Add(calm)
}

// tellAll publishes the untold events whose time has come, and returns when more are due.
func (e *Events) tellAll(ctx context.Context, withheld map[model.ID]bool) (time.Time, error) {
	untold, err := e.untold.Every(ctx, "")
	if err != nil {
		return store.Never, err
	}
	var accounts []string
	byAccount := map[string][]*model.Event{}
	for _, event := range untold {
		if withheld[event.ID] {
			continue
		}
		if byAccount[event.Account] == nil {
			accounts = append(accounts, event.Account)
		}
		byAccount[event.Account] = append(byAccount[event.Account], event)
	}
	dues := slices.Repeat([]time.Time{store.Never}, len(accounts)+1)
	err = parallel.Each(len(accounts), func(i int) (err error) {
		dues[i], err = e.tell(ctx, accounts[i], byAccount[accounts[i]])
		return err
	})
	return slices.MinFunc(dues, time.Time.Compare), err
}

// tell works off one account's plan, and makes a new one for as long as something is due.
func (e *Events) tell(ctx context.Context, account string, untold []*model.Event) (due time.Time, err error) {
	for len(untold) > 0 {
		p, err := e.paces.Update(ctx, "", account, func(p *pace) (*pace, error) {
			p = cmp.Or(p, &pace{})
			if len(p.Plan) == 0 {
				due = p.plan(untold, e.dir.Now())
			}
			return p, nil
		})
		if err != nil || len(p.Plan) == 0 {
			return due, err
		}
		for _, m := range p.Plan {
			if untold, err = e.send(ctx, account, m, untold); err != nil {
				return due, err
			}
		}
	}
	return store.Never, nil
}

// plan decides on the next messages, or else returns when there will be some. Untold is oldest first.
func (p *pace) plan(untold []*model.Event, now time.Time) (due time.Time) {
	for _, event := range untold {
		// The disk is one resource, whose trouble cannot wait behind the others'.
		if p.Singles < Singles || event.Type == model.DiskLow {
			p.Singles, p.Plan = p.Singles+1, append(p.Plan, message{ID: event.ID, Events: []model.ID{event.ID}})
		}
	}
	if len(p.Plan) == 0 {
		gap := min(max(2*p.Gap, firstDigestGap), lastDigestGap)
		// Even a digest that is overdue waits a little, for the incidents that begin with its first.
		due = model.Later(p.Last.Add(gap), untold[0].At.Add(firstDigestGap))
		if now.Before(due) {
			return due
		}
		p.Gap, p.Plan = gap, digests(untold, now)
	}
	p.Last = now.UTC()
	return now
}

// digests groups events by type, in the order in which each type first came.
func digests(untold []*model.Event, now time.Time) (plan []message) {
	// A record holds the ids of this many. The rest are in the next digests.
	const most = 8000
	filling, sizes := map[model.EventType]int{}, map[model.EventType]int{}
	for _, event := range untold[:min(len(untold), most)] {
		size := refBytes + len(event.Resource.Path())
		if sizes[event.Type] == 0 || sizes[event.Type]+size > digestBytes {
			filling[event.Type], sizes[event.Type] = len(plan), 0
			plan = append(plan, message{ID: model.NewID(now)})
		}
		m := &plan[filling[event.Type]]
		m.Events, sizes[event.Type] = append(m.Events, event.ID), sizes[event.Type]+size
	}
	return plan
}

// send publishes a message of the account's plan, takes it off the plan, and returns what is still untold.
func (e *Events) send(ctx context.Context, account string, m message, untold []*model.Event) ([]*model.Event, error) {
	var told, rest []*model.Event
	for _, event := range untold {
		if _, found := slices.BinarySearchFunc(m.Events, event.ID, model.ID.Compare); found {
			told = append(told, event)
		} else {
			rest = append(rest, event)
		}
	}
	if !m.Published && len(told) > 0 {
		event := told[0]
		if len(told) > 1 {
			event = e.digest(ctx, m.ID, told)
		}
		if err := e.publish(ctx, event); err != nil {
			return nil, err
		}
		e.alarm(ctx, event)
		if err := e.editPlan(ctx, account, m.ID, func(p *pace, i int) { p.Plan[i].Published = true }); err != nil {
			return nil, err
		}
	}
	err := parallel.Each(len(told), func(i int) error {
		_, err := e.untold.Delete(ctx, "", told[i].ID.String())
		return err
	})
	if err != nil {
		return nil, err
	}
	return rest, e.editPlan(ctx, account, m.ID, func(p *pace, i int) { p.Plan = slices.Delete(p.Plan, i, i+1) })
}

var errPlanGone = errors.New("another worker has taken over the events")

func (e *Events) editPlan(ctx context.Context, account string, id model.ID, edit func(p *pace, i int)) error {
	_, err := e.paces.Update(ctx, "", account, func(p *pace) (*pace, error) {
		i := slices.IndexFunc(cmp.Or(p, &pace{}).Plan, func(m message) bool { return m.ID == id })
		if i < 0 {
			return nil, errPlanGone
		}
		edit(p, i)
		return p, nil
	})
	return err
}

// publish stores an event in its account's topic, if anybody has ever used that. It is safe to repeat.
func (e *Events) publish(ctx context.Context, event *model.Event) error {
	topic, err := e.dir.Catalog.Topics.Get(ctx, event.Account, model.EventsTopic)
	if topic == nil {
		return err
	}
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	return e.config.Publish(ctx, topic, model.Draft{
		Content: model.Content{Body: body, Tag: string(event.Type)}, DeduplicationID: event.ID.String(),
	})
}

// alarm does not hold up the account's own alerts if it fails. It counts an internal error instead,
// which reaches the operator by another way.
func (e *Events) alarm(ctx context.Context, event *model.Event) {
	if e.config.Alarm == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, alarmTimeout)
	defer cancel()
	if err := e.config.Alarm(ctx, event); err != nil {
		e.dir.Log.ErrorContext(ctx, "an event did not reach the alarm topic", "id", event.ID, "error", err)
		e.config.Metrics.Add("", metric.Errors, 1)
	}
}
