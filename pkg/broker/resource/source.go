// Package resource finds, creates, changes and deletes queues, topics, subscriptions and groups on
// behalf of a caller. The broker's other packages reach them through it.
package resource

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
)

// Directory opens resources, after checking that the caller may. What it returns may be shared and
// must not be changed.
type Directory struct {
	Catalog *catalog.Catalog
	Lanes   *lane.Keeper
	Agenda  *agenda.Agenda
	Jobs    *agenda.Jobs
	Lite    *LiteLives
	Now     func() time.Time
	Log     *slog.Logger
	// Watch sees that a backlog which is given messages is looked at for trouble.
	Watch func(context.Context, *Source)
	// SendersOwn is history.History.SendersOwn.
	SendersOwn func(ctx context.Context, account string, topic *model.Topic, id string) ([]model.ID, error)
}

// Source is a queue, subscription or group as it stands. Topic is set for the last two.
type Source struct {
	Ref  model.Ref
	Meta *model.Meta
	// Backlog is the resource's backlog, even if Ref names its dead letters.
	Backlog *lane.Lane

	Queue        *model.Queue
	Topic        *model.Topic
	Subscription *model.Subscription
	Group        *model.Group
}

// Queue returns a queue.
func (d *Directory) Queue(ctx context.Context, who model.Caller, action model.Action, name string) (*model.Queue, error) {
	if err := who.May(action, name); err != nil {
		return nil, err
	}
	return Find(ctx, d.Catalog.Queues, model.QueueKind, who.Account, name)
}

// Topic returns a topic.
func (d *Directory) Topic(ctx context.Context, who model.Caller, action model.Action, name string) (*model.Topic, error) {
	return d.TopicOf(ctx, who, action, model.TopicRef(name))
}

// TopicOf returns the topic of a subscription or group that the caller wants to act on. It need not
// exist, and a ref without a name stands for all of its kind.
func (d *Directory) TopicOf(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (*model.Topic, error) {
	if err := who.MayOn(action, ref); err != nil {
		return nil, err
	}
	if ref.Guarded() == model.EventsTopic {
		return d.eventsTopic(ctx, who.Account)
	}
	return Find(ctx, d.Catalog.Topics, model.TopicKind, who.Account, ref.Guarded())
}

// Open returns the queue, subscription or group that ref names.
func (d *Directory) Open(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (Source, error) {
	src, err := d.openBacklog(ctx, who, action, ref)
	src.Ref = ref
	return src, err
}

func (d *Directory) openBacklog(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (Source, error) {
	if ref.Kind == model.QueueKind {
		queue, err := d.Queue(ctx, who, action, ref.Name)
		if err != nil {
			return Source{}, err
		}
		return d.OfQueue(queue), nil
	}
	if ref.Kind != model.GroupKind && ref.Kind != model.SubscriptionKind {
		return Source{}, ref.Unsuited()
	}
	topic, err := d.TopicOf(ctx, who, action, ref)
	if err != nil {
		return Source{}, err
	}
	if ref.Kind == model.GroupKind {
		group, err := Find(ctx, d.Catalog.Groups, ref.Kind, topic.ID.String(), ref.Name)
		if err != nil {
			return Source{}, err
		}
		return d.OfGroup(topic, group), nil
	}
	sub, err := Find(ctx, d.Catalog.Subscriptions, ref.Kind, topic.ID.String(), ref.Name)
	if err != nil {
		return Source{}, err
	}
	if err := who.MayHandle(sub); err != nil {
		return Source{}, err
	}
	return d.OfSubscription(topic, sub), nil
}

// OfQueue returns a queue as a Source.
func (d *Directory) OfQueue(q *model.Queue) Source {
	return Source{Ref: model.QueueRef(q.Name), Meta: &q.Meta, Backlog: d.Lanes.OfQueue(q), Queue: q}
}

// OfGroup returns a group as a Source.
func (d *Directory) OfGroup(t *model.Topic, g *model.Group) Source {
	return Source{Ref: model.GroupRef(t.Name, g.Name), Meta: &g.Meta, Backlog: d.Lanes.OfGroup(t, g), Topic: t, Group: g}
}

// OfSubscription returns a subscription as a Source.
func (d *Directory) OfSubscription(t *model.Topic, s *model.Subscription) Source {
	return Source{
		Ref: model.SubscriptionRef(t.Name, s.Name), Meta: &s.Meta, Backlog: d.Lanes.OfSubscription(t, s), Topic: t, Subscription: s,
	}
}

// Children returns a topic's subscriptions or its groups, in order of name.
func (d *Directory) Children(ctx context.Context, topic *model.Topic, kind model.Kind) (children []Source, err error) {
	if kind == model.GroupKind {
		groups, err := d.Catalog.Groups.All(ctx, topic.ID.String())
		for _, group := range groups {
			children = append(children, d.OfGroup(topic, group))
		}
		return children, err
	}
	subs, err := d.Catalog.Subscriptions.All(ctx, topic.ID.String())
	for _, sub := range subs {
		children = append(children, d.OfSubscription(topic, sub))
	}
	return children, err
}

// Recipients returns a topic's subscriptions and then its groups.
func (d *Directory) Recipients(ctx context.Context, topic *model.Topic) ([]Source, error) {
	subs, err := d.Children(ctx, topic, model.SubscriptionKind)
	if err != nil {
		return nil, err
	}
	groups, err := d.Children(ctx, topic, model.GroupKind)
	return append(subs, groups...), err
}

// Queues lists the queues that the caller can reach.
func (d *Directory) Queues(ctx context.Context, who model.Caller, page catalog.Page) ([]*model.Queue, string, error) {
	return listReachable(ctx, d.Catalog.Queues, who, page)
}

// Topics lists the topics that the caller can reach.
func (d *Directory) Topics(ctx context.Context, who model.Caller, page catalog.Page) ([]*model.Topic, string, error) {
	topics, next, err := listReachable(ctx, d.Catalog.Topics, who, page)
	if err == nil {
		topics, err = d.withoutUnusedEvents(ctx, who, topics)
	}
	return topics, next, err
}

func listReachable[R any](ctx context.Context, table *catalog.Table[R], who model.Caller, page catalog.Page) ([]*R, string, error) {
	if err := who.MayReadAccount(); err != nil {
		return nil, "", err
	}
	if strings.HasPrefix(who.Prefix, page.Prefix) {
		page.Prefix = who.Prefix
	} else if !strings.HasPrefix(page.Prefix, who.Prefix) {
		return nil, "", nil
	}
	return table.List(ctx, who.Account, page)
}

// Lane returns the lane that Ref names.
func (s *Source) Lane() *lane.Lane {
	if s.Ref.Dead {
		return s.Backlog.Dead()
	}
	return s.Backlog
}

// MaxBytes returns the largest body that the resource takes.
func (s *Source) MaxBytes() int {
	if s.Queue != nil {
		return s.Queue.MaxBytes
	}
	return s.Topic.MaxBytes
}

// Filter returns what chooses a group's or a subscription's messages.
func (s *Source) Filter() model.Filter {
	if s.Group != nil {
		return s.Group.Filter
	}
	return s.Subscription.Filter
}

// Feed calls add, which makes work in the backlog of src, and sees that it is watched and pushed.
func (d *Directory) Feed(ctx context.Context, src *Source, add func() error) error {
	d.Watch(ctx, src)
	if src.Subscription == nil {
		return add()
	}
	// Arming first as well means that a crash during add strands nothing in the backlog.
	task := push.Task(src.Subscription)
	if err := d.Agenda.Arm(ctx, d.Now(), task); err != nil {
		return err
	}
	return cmp.Or(add(), d.Agenda.Arm(context.WithoutCancel(ctx), d.Now(), task))
}

// NewJob returns a job on the resource that ref names and meta describes.
func (d *Directory) NewJob(who model.Caller, ref model.Ref, meta *model.Meta, work agenda.Work) *agenda.Job {
	as := model.Caller{Account: who.Account, Role: model.Admin, Prefix: who.Prefix}
	if who.Role == model.Subscriber {
		as.Role, as.Topic = who.Role, who.Topic
	}
	return &agenda.Job{ID: model.NewID(d.Now()), Ref: ref, Resource: meta.ID, Work: work, Who: as}
}

// NewFeedingJob returns a job that adds to the backlog of src, and so ends if that is purged.
func (d *Directory) NewFeedingJob(who model.Caller, src *Source, work agenda.Work) *agenda.Job {
	job := d.NewJob(who, src.Ref, src.Meta, work)
	job.Feeds = src.Backlog.ID
	return job
}

// OpenFor returns a job's resource. It is missing once it has been deleted, even if it was made
// again. Once the backlog that the job feeds has been purged, the error is agenda.ErrStopped.
func (d *Directory) OpenFor(ctx context.Context, job *agenda.Job) (Source, error) {
	src, err := d.Open(ctx, job.Who, model.Manage, job.Ref)
	switch {
	case err != nil:
	case src.Meta.ID != job.Resource:
		err = model.Missing(job.Ref.Kind, job.Ref.Name)
	case !job.Feeds.IsZero() && job.Feeds != src.Backlog.ID:
		err = agenda.ErrStopped
	}
	return src, err
}
