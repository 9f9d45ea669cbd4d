package broker_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

var customer = model.Caller{KeyID: "customer", Account: root.Account, Role: model.Subscriber, Topic: "acme"}

func withAcme(t *testing.T, b *broker.Broker) {
	t.Helper()
	_, _, err := b.PutTopic(t.Context(), root, "acme", broker.Create, nil)
	require.NoError(t, err)
}

func subscribeAs(t *testing.T, b *broker.Broker, who model.Caller, name string, edit func(*model.SubscriptionSettings)) error {
	_, _, err := b.PutSubscription(t.Context(), who, broker.SubscriptionPut{
		Topic: "acme", Name: name, Defaults: model.WebhookSubscriptionDefaults(), Edit: edit,
	})
	return err
}

func pointAt(endpoint string) func(*model.SubscriptionSettings) {
	return func(s *model.SubscriptionSettings) { s.Endpoint = endpoint }
}

func TestASubscriberHasOnlyTheHTTPSubscriptionsOfItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		withAcme(t, w.Broker)
		const archive = "acs:mns:::queues/archive"
		for name, endpoint := range map[string]string{"a-archive": archive, "b": "https://b.example/", "c-archive": archive, "d": "https://d.example/"} {
			require.NoError(t, subscribeAs(t, w.Broker, root, name, pointAt(endpoint)))
		}
		page, next, err := w.Subscriptions(w.ctx, customer, "acme", broker.Page{Limit: 1})
		require.NoError(t, err)
		require.Len(t, page, 1)
		assert.Equal(t, []string{"b", "b"}, []string{page[0].Name, next})
		standings, _, err := w.Inspector.List(w.ctx, customer, inspect.Query{Kinds: []model.Kind{model.QueueKind, model.SubscriptionKind}})
		require.NoError(t, err)
		assert.Len(t, standings, 2)

		ref := model.SubscriptionRef("acme", "a-archive")
		_, shown := w.Subscription(w.ctx, customer, "acme", ref.Name)
		_, _, browsed := w.Inspector.Browse(w.ctx, customer, ref, inspect.MessagePage{})
		_, retried := w.Backlogs.Retry(w.ctx, customer, ref)
		for call, err := range map[string]error{
			"show": shown, "browse": browsed, "retry": retried, "pause": w.Pause(w.ctx, customer, "acme", ref.Name, true),
			"purge": w.Backlogs.Purge(w.ctx, customer, ref), "delete": w.DeleteSubscription(w.ctx, customer, "acme", ref.Name),
			"take over": subscribeAs(t, w.Broker, customer, ref.Name, pointAt("https://mine.example/")),
			"queue":     subscribeAs(t, w.Broker, customer, "b", pointAt(archive)),
			"mail":      subscribeAs(t, w.Broker, customer, "new", pointAt("mailto:me@example.com")),
			"RSA key":   subscribeAs(t, w.Broker, customer, "b", func(s *model.SubscriptionSettings) { s.Signing = model.MNSSigning }),
		} {
			assert.Equal(t, model.Forbidden, model.CodeOf(err), call)
		}
	})
}

func TestAHiddenHeaderDoesNotFollowASubscriberToAnotherHost(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		withAcme(t, w.Broker)
		withHeader := func(endpoint, value string) func(*model.SubscriptionSettings) {
			return func(s *model.SubscriptionSettings) {
				s.Endpoint, s.Headers = endpoint, map[string]string{"X-Token": value}
			}
		}
		require.NoError(t, subscribeAs(t, w.Broker, root, "s", withHeader("https://ours.example/", "ours")))
		require.NoError(t, subscribeAs(t, w.Broker, customer, "s", pointAt("https://ours.example/v2")))
		require.ErrorContains(t, subscribeAs(t, w.Broker, customer, "s", pointAt("https://theirs.example/")), "X-Token")
		require.ErrorContains(t, subscribeAs(t, w.Broker, customer, "s", withHeader("https://theirs.example/", model.MaskedValue)), "X-Token")
		require.NoError(t, subscribeAs(t, w.Broker, customer, "s", withHeader("https://theirs.example/", "theirs")))
	})
}

func TestASubscribersEndpointMustBePublicWhateverAdminsMayReach(t *testing.T) {
	var requests atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		requests.Add(1)
	}))
	defer receiver.Close()
	names := &lateName{}
	b := brokertest.New(t, func(c *broker.Config) {
		names.known, c.Push.Resolver, c.Push.AllowSubscriberEndpoints = c.Push.Resolver, names, nil
	})
	withAcme(t, b)
	named := strings.Replace(receiver.URL, "127.0.0.1", "localhost", 1)
	require.NoError(t, subscribeAs(t, b, customer, "theirs", pointAt(named)), "the name has no address yet")
	names.resolves.Store(true)
	require.NoError(t, subscribeAs(t, b, root, "ours", pointAt(named)))
	for _, err := range []error{
		subscribeAs(t, b, customer, "new", pointAt(receiver.URL)), subscribeAs(t, b, customer, "new", pointAt(named)),
		subscribeAs(t, b, customer, "ours", pointAt(named+"/admin")),
		subscribeAs(t, b, customer, "ours", func(s *model.SubscriptionSettings) { s.Headers = map[string]string{"X-Admin": "1"} }),
	} {
		require.EqualError(t, err, "the endpoint is not at a public address")
	}

	// The admin's subscription leaves a connection open, which the subscriber's must not get.
	publish := func() {
		_, err := b.Publish(t.Context(), root, "acme", make([]model.Draft, 1), broker.AllOrNone)
		require.NoError(t, err)
	}
	require.NoError(t, b.Pause(t.Context(), root, "acme", "theirs", true))
	publish()
	require.Eventually(t, func() bool { return requests.Load() == 1 }, time.Minute, time.Millisecond)
	require.NoError(t, b.Pause(t.Context(), root, "acme", "theirs", false))
	require.Eventually(t, func() bool {
		s, err := b.Inspector.Standing(t.Context(), customer, model.SubscriptionRef("acme", "theirs"))
		return err == nil && s.Failure != nil && strings.Contains(s.Failure.Error, "not at a public address")
	}, time.Minute, time.Millisecond)
	assert.EqualValues(t, 1, requests.Load())

	require.NoError(t, subscribeAs(t, b, root, "theirs", pointAt(receiver.URL)), "an admin's choice is not held to the rule")
	require.Eventually(t, func() bool { return requests.Load() == 2 }, time.Minute, time.Millisecond)
}

// lateName resolves nothing until it is told to.
type lateName struct {
	known    transport.Resolver
	resolves atomic.Bool
}

func (n *lateName) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	if !n.resolves.Load() {
		host = "unknown"
	}
	return n.known.LookupNetIP(ctx, network, host)
}

func TestAKeyStopsWorkingWhenItExpires(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		grant := model.Caller{KeyID: "k", Role: model.Producer, ExpiresAt: time.Now().Add(-time.Second)}
		_, err := a.Keys.Put(a.ctx, root, grant)
		require.ErrorContains(t, err, "the expiry has passed")
		grant.ExpiresAt = time.Now().Add(time.Hour)
		key, err := a.Keys.Put(a.ctx, root, grant)
		require.NoError(t, err)

		time.Sleep(time.Until(grant.ExpiresAt) - time.Millisecond)
		who, err := b.Keys.Authenticate(b.ctx, "k", key.Secret)
		require.NoError(t, err)
		require.NoError(t, a.Keys.Confirm(a.ctx, who))
		time.Sleep(time.Millisecond)
		assert.Equal(t, model.Unauthenticated, model.CodeOf(b.Keys.Confirm(b.ctx, who)))

		grant.ExpiresAt = time.Time{}
		_, err = a.Keys.Put(a.ctx, root, grant)
		require.NoError(t, err)
		_, err = b.Keys.Authenticate(b.ctx, "k", key.Secret)
		require.NoError(t, err, "an expired key is kept, and can be renewed")
	})
}

func TestOnlyASubscriberHasATopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for cause, grant := range map[string]model.Caller{
			"needs a topic": {Role: model.Subscriber}, "has no prefix": {Role: model.Subscriber, Topic: "t", Prefix: "t"},
			"only a key with the role subscriber": {Role: model.Admin, Topic: "t"}, "not for a subscriber": {Role: model.Subscriber, Topic: "kurir.events"},
		} {
			grant.KeyID = "k"
			_, err := w.Keys.Put(w.ctx, root, grant)
			assert.ErrorContains(t, err, cause)
		}
	})
}

func TestAPortalLinkIsUsedOnceAcrossInstancesAndInTime(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		withAcme(t, a.Broker)
		issuer, err := a.Keys.Put(a.ctx, root, model.Caller{KeyID: "app", Role: model.Admin, Prefix: "ac"})
		require.NoError(t, err)
		invite := func() string {
			link, _, err := a.Portal(a.ctx, issuer.Caller, "acme")
			require.NoError(t, err)
			_, token, _ := strings.Cut(link, "?link=")
			return token
		}
		late, token := invite(), invite()
		time.Sleep(auth.LinkLife - time.Second)
		visitors := make(chan *model.Key, 20)
		var racers sync.WaitGroup
		for i := range cap(visitors) {
			racers.Go(func() {
				if visitor, err := []*world{a, b}[i%2].Keys.UseLink(t.Context(), token); err == nil {
					visitors <- visitor
				}
			})
		}
		racers.Wait()
		require.Len(t, visitors, 1)
		visitor := <-visitors
		time.Sleep(time.Second)
		_, err = b.Keys.UseLink(b.ctx, late)
		assert.Equal(t, model.NotFound, model.CodeOf(err))

		who, err := b.Keys.Authenticate(b.ctx, visitor.KeyID, visitor.Secret)
		require.NoError(t, err)
		assert.Equal(t, []any{model.Subscriber, "acme"}, []any{who.Role, who.Topic})
		_, _, err = b.Portal(b.ctx, who, "acme")
		assert.Equal(t, model.Forbidden, model.CodeOf(err), "a visitor cannot prolong its visit")
		keys, _, err := a.Keys.List(a.ctx, root, broker.Page{})
		require.NoError(t, err)
		assert.Len(t, keys, 1)

		unused := invite()
		require.NoError(t, a.Keys.Revoke(a.ctx, root, "app"))
		assert.Equal(t, model.Unauthenticated, model.CodeOf(b.Keys.Confirm(b.ctx, who)))
		assert.Equal(t, model.NotFound, model.CodeOf(b.Keys.CheckLink(b.ctx, unused)))
	})
}

func TestDeletingATopicShutsOutItsSubscribersFromTheNextOfThatName(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		_, err := a.Keys.Put(a.ctx, root, customer)
		requireCode(t, model.TopicNotFound, err)
		withAcme(t, a.Broker)
		key, err := a.Keys.Put(a.ctx, root, customer)
		require.NoError(t, err)
		var links [2]string
		for i := range links {
			link, _, err := a.Portal(a.ctx, root, "acme")
			require.NoError(t, err)
			_, links[i], _ = strings.Cut(link, "?link=")
		}
		visitor, err := b.Keys.UseLink(b.ctx, links[0])
		require.NoError(t, err)
		signIn := func(key *model.Key) error {
			_, err := b.Keys.Authenticate(b.ctx, key.KeyID, key.Secret)
			return err
		}
		require.NoError(t, signIn(&key))
		require.NoError(t, signIn(visitor))

		require.NoError(t, a.DeleteTopic(a.ctx, root, "acme"))
		withAcme(t, a.Broker)
		requireCode(t, model.Unauthenticated, signIn(&key))
		requireCode(t, model.Unauthenticated, signIn(visitor))
		requireCode(t, model.NotFound, b.Keys.CheckLink(b.ctx, links[1]))

		shown, err := a.Keys.Get(a.ctx, root, key.KeyID)
		require.NoError(t, err)
		assert.Empty(t, shown.Topic)
		listed, _, err := a.Keys.List(a.ctx, root, broker.Page{})
		require.NoError(t, err)
		assert.Equal(t, []model.Key{shown}, listed)
		_, err = a.Keys.Edit(a.ctx, root, key.KeyID, func(old *model.Key) (model.Caller, error) { return old.Caller, nil })
		require.ErrorContains(t, err, "needs a topic", "an edit that does not name the topic")

		_, err = a.Keys.Put(a.ctx, root, customer)
		require.NoError(t, err)
		require.NoError(t, signIn(&key))
		requireCode(t, model.Unauthenticated, b.Keys.Confirm(b.ctx, key.Caller))
		requireCode(t, model.Unauthenticated, signIn(visitor))
	})
}
