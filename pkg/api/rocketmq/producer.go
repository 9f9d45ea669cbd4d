package rocketmq

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// orphanRound is how often a topic is searched for orphans while a producer here is new to it or
	// uses transactions on it. Every quietRounds rounds all are, since each search reads the store.
	orphanRound = 3 * time.Second
	quietRounds = 20
	// checkPatience is how long a check waits for a producer's stream, before it is left for next time.
	checkPatience = time.Second
)

// producers asks the producers that are connected here about their topics' orphans: half messages
// whose transactions have not ended. Each instance does so for its own, which needs no route between them.
type producers struct {
	host     *api.Host
	watching sync.WaitGroup

	mu        sync.Mutex
	byAccount map[string]*accountProducers
}

type accountProducers struct {
	byClient map[client]*producer
	stop     context.CancelFunc
}

// producer is one Telemetry stream of a producer.
type producer struct {
	client
	checks chan orphanCheck
	// topics holds those that it may send to, by the broker's names.
	topics map[string]*produced
}

// produced is one producer's use of a topic.
type produced struct {
	by *producer
	// topic is as the producer names it.
	topic         *rmqpb.Resource
	since         time.Time
	transactional bool
}

type orphanCheck struct {
	topic  *rmqpb.Resource
	orphan *model.Delivery
}

func (ps *producers) open(c client) *producer {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	account := ps.byAccount[c.who.Account]
	if account == nil {
		ctx, stop := context.WithCancel(context.Background())
		account = &accountProducers{byClient: map[client]*producer{}, stop: stop}
		ps.byAccount[c.who.Account] = account
		ps.watching.Go(func() { ps.watch(ctx, account) })
	}
	p := &producer{client: c, checks: make(chan orphanCheck), topics: map[string]*produced{}}
	account.byClient[c] = p
	return p
}

func (ps *producers) close(p *producer) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	account := ps.byAccount[p.who.Account]
	if account == nil || account.byClient[p.client] != p { // it has connected again
		return
	}
	delete(account.byClient, p.client)
	if len(account.byClient) == 0 {
		account.stop()
		delete(ps.byAccount, p.who.Account)
	}
}

// noteProduced records that the caller uses a topic, if it is a producer with a stream here.
func (c *call) noteProduced(topic *rmqpb.Resource, transactional bool) {
	name, err := c.topicName(topic)
	if err != nil || c.who.May(model.Produce, name) != nil {
		return
	}
	c.producers.mu.Lock()
	defer c.producers.mu.Unlock()
	account := c.producers.byAccount[c.who.Account]
	if account == nil || account.byClient[c.client] == nil {
		return
	}
	p := account.byClient[c.client]
	if use := p.topics[name]; use != nil {
		use.transactional = use.transactional || transactional
	} else if len(p.topics) < maxSubscriptions {
		p.topics[name] = &produced{p, &rmqpb.Resource{Name: topic.GetName(), ResourceNamespace: c.namespace}, time.Now(), transactional}
	}
}

func (ps *producers) watch(ctx context.Context, account *accountProducers) {
	for round := 1; ; round++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(orphanRound):
		}
		for name, uses := range ps.uses(account) {
			if round%quietRounds == 0 || slices.ContainsFunc(uses, produced.likelyHasOrphans) {
				ps.check(ctx, name, uses)
			}
		}
	}
}

func (use produced) likelyHasOrphans() bool {
	return use.transactional || time.Since(use.since) < quietRounds*orphanRound
}

func (ps *producers) uses(account *accountProducers) map[string][]produced {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	byTopic := map[string][]produced{}
	for _, p := range account.byClient {
		for name, use := range p.topics {
			byTopic[name] = append(byTopic[name], *use)
		}
	}
	return byTopic
}

func (ps *producers) check(ctx context.Context, topic string, uses []produced) {
	orphans, err := ps.host.Broker.Scheduler.Orphans(ctx, uses[0].by.who, topic)
	if err != nil && !model.IsMissing(err) && ctx.Err() == nil {
		ps.host.Log.WarnContext(ctx, "open transactions were not checked, and wait for the next round", "account", uses[0].by.who.Account, "topic", topic, "error", err)
	}
	for i := 0; i < len(orphans) && len(uses) > 0; i++ {
		// A producer without a checker ignores the question, so every other check goes to one that is known to have one.
		able := slices.DeleteFunc(slices.Clone(uses), func(use produced) bool { return !use.transactional })
		if len(able) == 0 || orphans[i].Attempts%2 == 0 {
			able = uses
		}
		use := able[rand.IntN(len(able))] //nolint:gosec // it only spreads the checks
		select {
		case use.by.checks <- orphanCheck{use.topic, &orphans[i]}:
		case <-time.After(checkPatience):
			uses = slices.DeleteFunc(uses, func(other produced) bool { return other.by == use.by })
		case <-ctx.Done():
			return
		}
	}
}
