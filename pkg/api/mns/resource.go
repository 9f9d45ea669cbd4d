package mns

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// kind is what differs between queues, topics and subscriptions on the wire.
type kind struct {
	element       string
	maxNameLength int
	firstChar     func(rune) bool
	firstCharText string
	invalidName   code
}

var (
	queueKind        = kind{"Queue", 256, isAlphanumeric, "a letter or digit", badRequest("InvalidQueueName")}
	topicKind        = kind{"Topic", 256, isAlphanumeric, "a letter or digit", badRequest("TopicNameInvalid")}
	subscriptionKind = kind{"Subscription", 255, isLetter, "a letter", badRequest("SubscriptionNameInvalid")}
)

// checkName is for new resources only: those of other doors are reached whatever their names.
func (k *kind) checkName(name string) error {
	if len(name) > k.maxNameLength {
		return badRequest(k.element+"NameLengthError").errorf("a name may have %d characters, not %d", k.maxNameLength, len(name))
	}
	if !k.firstChar(rune(name[0])) || !spelledWith(name, "-") {
		return k.invalidName.errorf("the name %q must start with %s, and hold only letters, digits and hyphens", name, k.firstCharText)
	}
	return nil
}

// created answers a create with what the broker returned.
func (c *call) created(k *kind, location string, isNew bool, err error) error {
	if model.CodeOf(err) == model.AlreadyExists {
		return code{http.StatusConflict, k.element + "AlreadyExist"}.errorf("%v", err)
	}
	if err != nil {
		return err
	}
	c.header.Set("Location", location)
	if isNew {
		c.status = http.StatusCreated
	}
	return nil
}

// ignore returns err unless it has this code.
func ignore(harmless model.Code, err error) error {
	if model.CodeOf(err) == harmless {
		return nil
	}
	return err
}

func (c *call) queueURL(name string) string { return c.origin() + "/queues/" + url.PathEscape(name) }

func (c *call) topicURL(name string) string { return c.origin() + "/topics/" + url.PathEscape(name) }

func (c *call) subscriptionURL(name string) string {
	return c.topicURL(c.name) + "/subscriptions/" + url.PathEscape(name)
}

func (c *call) writeMeta(k *kind, meta *model.Meta) {
	c.out.text(k.element+"Name", meta.Name)
	c.out.number("CreateTime", meta.Created.Unix())
	c.out.number("LastModifyTime", meta.Modified.Unix())
}

// listing is one of the three list operations.
type listing[R any] struct {
	kind  *kind
	fetch func(context.Context, model.Caller, broker.Page) ([]*R, string, error)
	url   func(*R) string
	// counted names what to count for a resource's attributes. It is nil if they have no counts.
	counted func(*R) model.Ref
	write   func(*R, model.Counts)
}

func (l listing[R]) serve(ctx context.Context, c *call) error {
	header := c.request.Header
	limit, limitErr := parseNumber("x-mns-ret-number", cmp.Or(header.Get("X-Mns-Ret-Number"), "1000"), 1, model.MaxPage)
	withMeta, err := parseBool("x-mns-with-meta", cmp.Or(header.Get("X-Mns-With-Meta"), "false"))
	if err = cmp.Or(limitErr, err); err != nil {
		return err
	}
	page := broker.Page{Prefix: header.Get("X-Mns-Prefix"), After: header.Get("X-Mns-Marker"), Limit: int(limit)}
	resources, next, err := l.fetch(ctx, c.who, page)
	counts := make([]model.Counts, len(resources))
	if err == nil && withMeta && l.counted != nil {
		err = l.count(ctx, c, resources, counts)
	}
	if err != nil {
		return err
	}
	c.reply(http.StatusOK, l.kind.element+"s")
	for i, resource := range resources {
		c.out.open(l.kind.element)
		c.out.text(l.kind.element+"URL", l.url(resource))
		if withMeta {
			l.write(resource, counts[i])
		}
		c.out.close(l.kind.element)
	}
	c.out.optional("NextMarker", next)
	return nil
}

func (l listing[R]) count(ctx context.Context, c *call, resources []*R, counts []model.Counts) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(16)
	for i, resource := range resources {
		calls.Go(func() (err error) {
			counts[i], err = c.host.Broker.Inspector.Count(ctx, c.who, l.counted(resource))
			// A resource that was deleted after it was listed counts as empty.
			return ignore(model.QueueNotFound, ignore(model.TopicNotFound, err))
		})
	}
	return calls.Wait()
}
