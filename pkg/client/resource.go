package client

import (
	"context"
	"net/http"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Resource is a handle on a resource R with settings S, which need not exist yet.
type Resource[S, R any] struct {
	place place
	// putRepeat is onlyOnce where a repeat would lose the secret that only the first answer holds.
	putRepeat repetition
}

// Put creates the resource or changes the settings that are not nil.
func (r Resource[S, R]) Put(ctx context.Context, settings S) (resource R, created bool, err error) {
	resource, status, err := call[R](ctx, r.place, request{method: http.MethodPut, body: &settings, repeat: r.putRepeat})
	return resource, status == http.StatusCreated, err
}

// Create is Put for a resource that must not exist. If it does, the code is model.AlreadyExists.
func (r Resource[S, R]) Create(ctx context.Context, settings S) (R, error) {
	return r.putIf(ctx, "If-None-Match", "*", settings, onlyOnce)
}

// Update is Put for a resource that must exist.
func (r Resource[S, R]) Update(ctx context.Context, settings S) (R, error) {
	return r.putIf(ctx, "If-Match", "*", settings, r.putRepeat)
}

// UpdateIf is Update for a resource that still has the Version that was read. If it has been changed
// or deleted since, the code is model.VersionConflict.
func (r Resource[S, R]) UpdateIf(ctx context.Context, version string, settings S) (R, error) {
	return r.putIf(ctx, "If-Match", wire.Meta{Version: version}.ETag(), settings, r.putRepeat)
}

func (r Resource[S, R]) putIf(ctx context.Context, condition, tag string, settings S, repeat repetition) (R, error) {
	resource, _, err := call[R](ctx, r.place, request{method: http.MethodPut, header: http.Header{condition: {tag}}, body: &settings, repeat: repeat})
	return resource, err
}

// Get returns the resource, with its status if it has one.
func (r Resource[S, R]) Get(ctx context.Context) (R, error) { return get[R](ctx, r.place) }

// Delete deletes the resource and all that it holds.
func (r Resource[S, R]) Delete(ctx context.Context) error { return r.place.delete(ctx) }

// Queue is a handle on a queue.
type Queue struct {
	Resource[wire.QueueSettings, wire.Queue]
	Sender
	Receiver
	Backlog
}

// Queue returns a handle on a queue.
func (c *Client) Queue(name string) Queue {
	p := c.at("/queues").named(name)
	return Queue{Resource[wire.QueueSettings, wire.Queue]{p, repeatable}, Sender{p}, Receiver{p}, Backlog{p}}
}

// Queues lists the queues that the key reaches.
func (c *Client) Queues(options ListOptions) List[wire.Queue] {
	return listResources[wire.Queue](c.at("/queues"), options)
}

// Topic is a handle on a topic. Send publishes to it.
type Topic struct {
	Resource[wire.TopicSettings, wire.Topic]
	Sender
}

// Topic returns a handle on a topic.
func (c *Client) Topic(name string) Topic {
	p := c.at("/topics").named(name)
	return Topic{Resource[wire.TopicSettings, wire.Topic]{p, repeatable}, Sender{p}}
}

// Topics lists the topics that the key reaches.
func (c *Client) Topics(options ListOptions) List[wire.Topic] {
	return listResources[wire.Topic](c.at("/topics"), options)
}

// Portal returns a link that signs one visitor in to the console as a subscriber of the topic.
func (t Topic) Portal(ctx context.Context) (wire.Portal, error) {
	return post[wire.Portal](ctx, t.place.at("/portal"), nil, repeatable)
}

// Subscription is a handle on a push subscription.
type Subscription struct {
	Resource[wire.SubscriptionSettings, wire.Subscription]
	Backlog
	Replayer
}

// Subscription returns a handle on one of the topic's subscriptions.
func (t Topic) Subscription(name string) Subscription {
	p := t.place.at("/subscriptions").named(name)
	return Subscription{Resource[wire.SubscriptionSettings, wire.Subscription]{p, onlyOnce}, Backlog{p}, Replayer{p}}
}

// Subscriptions lists the topic's subscriptions.
func (t Topic) Subscriptions(options ListOptions) List[wire.Subscription] {
	return listResources[wire.Subscription](t.place.at("/subscriptions"), options)
}

// Attempts lists the failed pushes, newest first.
func (s Subscription) Attempts(options BrowseOptions) List[wire.Attempt] {
	return browse[wire.Attempt](s.place.at("/attempts"), options)
}

// Pause stops the pushes. Messages wait, and spend no attempts.
func (s Subscription) Pause(ctx context.Context) error {
	return s.place.at("/pause").command(ctx, nil, repeatable)
}

// Resume undoes Pause.
func (s Subscription) Resume(ctx context.Context) error {
	return s.place.at("/resume").command(ctx, nil, repeatable)
}

// RotateSecret replaces the signing secret, and returns the new one.
func (s Subscription) RotateSecret(ctx context.Context, rotation wire.SecretRotation) (string, error) {
	secret, err := post[wire.Secret](ctx, s.place.at("/rotate-secret"), &rotation, rotation.SigningSecret != "")
	return secret.SigningSecret, err
}

// Group is a handle on a consumer group of one topic.
type Group struct {
	Resource[wire.GroupSettings, wire.Group]
	Receiver
	Backlog
	Replayer
}

// Group returns a handle on one of the topic's groups.
func (t Topic) Group(name string) Group {
	p := t.place.at("/groups").named(name)
	return Group{Resource[wire.GroupSettings, wire.Group]{p, repeatable}, Receiver{p}, Backlog{p}, Replayer{p}}
}

// Groups lists the topic's groups.
func (t Topic) Groups(options ListOptions) List[wire.Group] {
	return listResources[wire.Group](t.place.at("/groups"), options)
}

// SetLiteTopics replaces a consumer's set. A receive that is waiting under that name follows it.
func (g Group) SetLiteTopics(ctx context.Context, consumer string, names []string) (wire.LiteSet, error) {
	return setLiteTopics(ctx, g.place.consumer(consumer), names)
}

// LiteTopics returns a consumer's set.
func (g Group) LiteTopics(ctx context.Context, consumer string) (wire.LiteSet, error) {
	return get[wire.LiteSet](ctx, g.place.consumer(consumer))
}

// Leave forgets a consumer, so that others may own its Lite topics.
func (g Group) Leave(ctx context.Context, consumer string) error {
	return g.place.consumer(consumer).delete(ctx)
}

func (p place) consumer(name string) place { return p.at("/consumers").named(name) }

func setLiteTopics(ctx context.Context, consumer place, names []string) (wire.LiteSet, error) {
	set, _, err := call[wire.LiteSet](ctx, consumer, request{method: http.MethodPut, body: wire.LiteSelection{LiteTopics: names}, repeat: repeatable})
	return set, err
}
