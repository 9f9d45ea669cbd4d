package jsonapi_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func keyed(key string, texts ...string) (drafts []wire.Draft) {
	for _, body := range texts {
		drafts = append(drafts, wire.Draft{Body: body, OrderKey: key})
	}
	return drafts
}

// viaQueue and viaGroup run a rule that queues and groups share.
func viaQueue(rule func(*scene, client.Sender, client.Receiver)) func(*scene) {
	return func(s *scene) {
		queue := s.queue("", wire.QueueSettings{})
		rule(s, queue.Sender, queue.Receiver)
	}
}

func viaGroup(rule func(*scene, client.Sender, client.Receiver)) func(*scene) {
	return func(s *scene) {
		topic := s.topic("")
		rule(s, topic.Sender, s.group(topic, "g", wire.GroupSettings{}).Receiver)
	}
}

var deliveryRules = scenarios{
	"QueueOrderKeys":      viaQueue(orderKeyHasOneHolder),
	"GroupOrderKeys":      viaGroup(orderKeyHasOneHolder),
	"QueueDeduplication":  viaQueue(repeatReturnsTheFirstID),
	"TopicDeduplication":  viaGroup(repeatReturnsTheFirstID),
	"QueueDelayAndCancel": viaQueue(delayedUnlessCancelled),
	"TopicDelayAndCancel": viaGroup(delayedUnlessCancelled),
	"QueueConsumerLoop":   viaQueue(consumerLoopKeepsOrder),
	"GroupConsumerLoop":   viaGroup(consumerLoopKeepsOrder),

	"LargeBinaryBody": func(s *scene) {
		body := make([]byte, 1<<20)
		for i := range body {
			body[i] = byte(i % 251)
		}
		queue := s.queue("", wire.QueueSettings{MaxBytes: new(len(body))})
		s.send(queue.Sender, wire.Draft{BodyBase64: body})
		assert.Equal(s, body, s.consume(queue.Receiver, wire.Receive{}, 1)[0].Bytes())
	},

	"DeadLetterQueue": func(s *scene) {
		graveyard := s.queue("-dead", wire.QueueSettings{})
		queue := s.queue("", wire.QueueSettings{DeadLetterQueue: new(s.name + "-dead"), MaxReceiveCount: new(1)})
		_, err := graveyard.Update(s.Context(), wire.QueueSettings{DeadLetterQueue: &s.name, MaxReceiveCount: new(1)})
		require.ErrorContains(s, err, "loop")

		id := s.send(queue.Sender, tagged("poison")...)[0].ID
		s.release(queue.Receiver, s.hold(queue.Receiver, wire.Receive{}, 1)[0])
		assert.Equal(s, id, s.deadLetter(queue.Backlog).ID)
		moved := s.hold(graveyard.Receiver, wire.Receive{}, 1)[0]
		assert.Equal(s, s.name, moved.DeadLetter.Source)
		s.release(graveyard.Receiver, moved)

		s.until("it is redriven", func() bool { return must(queue.Redrive(s.Context(), wire.Redrive{}))(s).Messages == 1 })
		s.drain(queue.Receiver, wire.Receive{}, "poison")
		s.drain(graveyard.Receiver, wire.Receive{})
	},

	"NamesThatNeedEscaping": func(s *scene) {
		queue := s.queue("%41|b", wire.QueueSettings{})
		assert.Equal(s, s.name+"%41|b", must(queue.Get(s.Context()))(s).Name)
		listed := must(s.api.Queues(client.ListOptions{Prefix: s.name + "%4", Status: true}).Collect(s.Context()))(s)
		assert.Len(s, listed, 1)
	},
}

func orderKeyHasOneHolder(s *scene, to client.Sender, from client.Receiver) {
	s.send(to, keyed("a", "a1", "a2", "a3")...)
	first := s.hold(from, wire.Receive{}, 1)[0]
	assert.Equal(s, "a1", first.Text())
	s.send(to, keyed("b", "b1")...)
	s.drain(from, wire.Receive{}, "b1")
	s.release(from, first)
	assert.Equal(s, []string{"a1", "a2", "a3"}, bodies(s.consume(from, wire.Receive{}, 3)))
	assert.Equal(s, model.StaleReceipt, must(from.Ack(s.Context(), first.Receipt))(s)[0].Code)
}

func repeatReturnsTheFirstID(s *scene, to client.Sender, from client.Receiver) {
	first := s.send(to, wire.Draft{Body: "first", DeduplicationID: "d"})[0]
	assert.False(s, first.Duplicate)
	repeat := wire.Draft{Body: "repeat", DeduplicationID: "d"}
	assert.Equal(s, wire.Sent{ID: first.ID, Duplicate: true}, s.send(to, repeat)[0])
	s.drain(from, wire.Receive{}, "first")
	s.send(to, repeat, wire.Draft{Body: "other", DeduplicationID: "e"})
	s.drain(from, wire.Receive{}, "other")
}

func delayedUnlessCancelled(s *scene, to client.Sender, from client.Receiver) {
	const delay = 2 * time.Second
	began := time.Now()
	sent := s.send(to, wire.Draft{Body: "soon", DelaySeconds: new(int64(delay.Seconds()))}, wire.Draft{Body: "later", DelaySeconds: new(int64(3600))})
	assert.True(s, must(to.Cancel(s.Context(), sent[1].Receipt))(s)[0].OK)
	assert.Equal(s, model.StaleReceipt, must(to.Cancel(s.Context(), sent[1].Receipt))(s)[0].Code, "it is gone")

	assert.Equal(s, []string{"soon"}, bodies(s.consume(from, wire.Receive{}, 1)))
	assert.GreaterOrEqual(s, time.Since(began), delay)
	assert.Equal(s, model.StaleReceipt, must(to.Cancel(s.Context(), sent[0].Receipt))(s)[0].Code, "it is too late")
}

func consumerLoopKeepsOrder(s *scene, to client.Sender, from client.Receiver) {
	const keys, perKey = 3, 4
	for key := range keys {
		s.send(to, keyed(strconv.Itoa(key), "1", "2", "3", "4")...)
	}
	ctx, stop := context.WithTimeout(s.Context(), patience)
	defer stop()
	var mu sync.Mutex
	done, count := map[string]string{}, 0
	require.NoError(s, from.NewConsumer(func(_ context.Context, message *wire.Message) error {
		if message.Text() == "2" && message.Attempt == 1 {
			return errors.New("not yet")
		}
		mu.Lock()
		defer mu.Unlock()
		done[message.OrderKey] += message.Text()
		if count++; count == keys*perKey {
			stop()
		}
		return nil
	}, client.ConsumerOptions{Concurrency: keys, Wait: time.Second, OnError: func(err error) { s.Log(err) }}).Run(ctx))
	assert.Equal(s, map[string]string{"0": "1234", "1": "1234", "2": "1234"}, done)
	s.drain(from, wire.Receive{})
}
