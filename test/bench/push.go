package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"
)

const (
	fanOut = 10
	// pushWindow bounds the deliveries owed, so that a run measures a rate that can be kept up.
	pushWindow = 4000
	pollEvery  = 2 * time.Millisecond
)

// newSink returns a receiver of pushes that hands each body to arrive.
func newSink(arrive func(body []byte)) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
		} else if r.Header.Get("X-Amz-Sns-Message-Type") != "SubscriptionConfirmation" {
			arrive(bytes.Trim(body, `"`)) // goaws quotes even a raw delivery
		}
	}))
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// until polls a condition.
func until(met func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(pollEvery) {
		if done, err := met(); done || err != nil {
			return err
		}
	}
	return errors.New("messages were still undelivered long after the last publish")
}

// publishRate publishes whenever there is room, and returns the messages a second up to the last delivery.
func (b *bench) publishRate(s *server, name string, book *ledger, room func() bool, finished func() (bool, error)) (rate float64, err error) {
	err = s.profile(name, b.duration, func() error {
		before, start := book.sent.count.Load(), time.Now()
		_, err := together(s, s.dial, b.clients, func(d driver) (err error) {
			for bodies := newBodies(1, usualSize); err == nil && time.Since(start) < b.duration; {
				if room() {
					err = d.(publisher).publish(topicName, book.issue(bodies)[0])
				} else {
					time.Sleep(10 * pollEvery)
				}
			}
			return err
		})
		if err == nil {
			err = until(finished)
		}
		rate = float64(book.sent.count.Load()-before) / time.Since(start).Seconds()
		return err
	})
	return rate, err
}

func (b *bench) pushRate(s *server, name string, copies int, subscribe func(endpoints []string) error) (float64, error) {
	var book ledger
	sink := newSink(book.got.add)
	defer sink.Close()
	finished := func() (bool, error) { return book.owed(copies) <= 0, nil }
	if err := subscribe(numbered(sink.URL+"/", copies)); err != nil {
		return 0, err
	}
	// The first push may have to make a signing key, which is not part of the rate.
	err := with(s, s.dial, func(d driver) error { return d.(publisher).publish(topicName, book.issue(newBodies(1, usualSize))[0]) })
	if err == nil {
		err = until(finished)
	}
	if err != nil {
		return 0, err
	}
	rate, err := b.publishRate(s, name, &book, func() bool { return book.owed(copies) < pushWindow }, finished)
	return rate * float64(copies), errors.Join(err, book.check(copies))
}

func (b *bench) signedPushRate(s *server, signing string, copies int) (float64, error) {
	return b.pushRate(s, fmt.Sprint("push-", signing, "-", copies), copies, func(endpoints []string) error {
		return s.createTopic(endpoints, fmt.Sprintf(`"signing":%q,`, signing))
	})
}

// directPushRate has kurir's push client post to the usual receiver, with no kurir between.
func (b *bench) directPushRate() (float64, error) {
	var book ledger
	sink := newSink(book.got.add)
	defer sink.Close()
	return b.rawRate("post", sink.URL+"/0")
}

// fanOutRate counts a delivery once it is in its queue.
func (b *bench) fanOutRate(s *server) (rate float64, err error) {
	queues := numbered("copy", fanOut)
	for _, queue := range queues {
		err = errors.Join(err, s.put("/queues/"+queue, "{}"))
	}
	if err = errors.Join(err, s.createTopic(queues, `"type":"queue",`)); err != nil {
		return 0, err
	}
	var book ledger
	rate, err = b.publishRate(s, "fanout", &book, func() bool { return true }, func() (bool, error) {
		for i := range queues {
			if held, err := s.held(subscriptionPath(i)); held > 0 || err != nil {
				return false, err
			}
		}
		return true, nil
	})
	for _, queue := range queues {
		err = errors.Join(err, s.drain(dialJSON, queue, bulk, &book))
	}
	return rate * fanOut, errors.Join(err, book.check(fanOut))
}
