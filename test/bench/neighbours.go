package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	hangingSubscriptions = 10_000
	crowdBatch           = 5
	memoryTarget         = 512
)

// site is one account on a server, reached through the Go client.
type site struct{ *client.Client }

func (s *server) site(keyID, secret string) (site, error) {
	c, err := client.New(client.Config{
		Endpoint: s.facts["url"], KeyID: keyID, Secret: secret,
		HTTPClient: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
	})
	return site{c}, err
}

// subscribe makes a topic, with a subscription for each endpoint. They are numbered from first.
func (s site) subscribe(topic string, first int, settings wire.SubscriptionSettings, endpoints ...string) error {
	_, _, err := s.Topic(topic).Put(context.Background(), wire.TopicSettings{})
	for i := 0; i < len(endpoints) && err == nil; i++ {
		settings.Endpoint = &endpoints[i]
		_, _, err = s.Topic(topic).Subscription(fmt.Sprint("s", first+i)).Put(context.Background(), settings)
	}
	return err
}

func (s site) publish(topic, body string, n int) error {
	_, err := s.Topic(topic).Send(context.Background(), slices.Repeat([]wire.Draft{{Body: body}}, n)...)
	return err
}

// eachTopic calls do for the topics t0, t1 and so on, several at once.
func eachTopic(topics, atOnce int, do func(topic string) error) error {
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i := range topics {
		calls.Go(func() error { return do(fmt.Sprint("t", i)) })
	}
	return calls.Wait()
}

// newHanging returns an endpoint that never answers, and counts its requests.
func newHanging(requests *atomic.Int64) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
}

// cpuSeconds returns the processor time that the server has used. It needs Linux.
func (s *server) cpuSeconds() (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	const ticksPerSecond, userField = 100, 11
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[userField:], " "), &user, &system)
	return (user + system) / ticksPerSecond, err
}

func (s *server) printMemory(work string) error {
	peak, err := s.peakMegabytes()
	if err == nil {
		printBound(work, s.name, peak, memoryTarget, "MB", "")
	}
	return err
}

// pushDelays publishes to the usual topic at a steady pace, and returns the sorted times until each push.
func pushDelays(from site, arrived <-chan time.Duration, d time.Duration) ([]time.Duration, error) {
	var publishes errgroup.Group
	count, pace := 0, time.NewTicker(50*time.Millisecond)
	defer pace.Stop()
	for start := time.Now(); time.Since(start) < d; <-pace.C {
		count++
		publishes.Go(func() error { return from.publish(topicName, time.Now().Format(time.RFC3339Nano), 1) })
	}
	err := publishes.Wait()
	if err == nil {
		err = until(func() (bool, error) { return len(arrived) >= count, nil })
	}
	delays := make([]time.Duration, 0, count)
	for len(arrived) > 0 {
		delays = append(delays, <-arrived)
	}
	slices.Sort(delays)
	return delays, err
}

// besideHanging times two healthy subscriptions from the moment that thousands of hanging ones get a
// message each: one in the same account, and one in another. It lasts long enough for timeouts and retries.
func (b *bench) besideHanging(s *server) error {
	const perTopic = 100
	var requests atomic.Int64
	hanging := newHanging(&requests)
	defer hanging.Close()
	defer s.kill() // which ends the requests that Close waits for
	own, err := s.site(rootKey.ID, rootKey.Secret)
	if err != nil {
		return err
	}
	key, err := own.Key("other").Create(context.Background(), wire.KeySettings{Role: new("admin"), Account: new("other")})
	if err != nil {
		return err
	}
	other, err := s.site(key.ID, key.Secret)
	if err != nil {
		return err
	}
	err = eachTopic(hangingSubscriptions/perTopic, b.clients, func(topic string) error {
		return own.subscribe(topic, 0, wire.SubscriptionSettings{}, slices.Repeat([]string{hanging.URL}, perTopic)...)
	})
	if err != nil {
		return err
	}
	var load errgroup.Group
	var measures []func() error
	length := max(b.duration, 40*time.Second)
	for name, from := range map[string]site{"another account": other, "the same account": own} {
		arrived := make(chan time.Duration, 1<<16)
		sink := newSink(func(body []byte) {
			sent, _ := time.Parse(time.RFC3339Nano, string(body))
			arrived <- time.Since(sent)
		})
		defer sink.Close()
		if err := from.subscribe(topicName, 0, wire.SubscriptionSettings{}, sink.URL); err != nil {
			return err
		}
		if _, err := pushDelays(from, arrived, 100*time.Millisecond); err != nil {
			return err
		}
		measures = append(measures, func() error {
			delays, err := pushDelays(from, arrived, length)
			if err != nil {
				return err
			}
			at := func(percentile int) float64 { return delays[(len(delays)-1)*percentile/100].Seconds() * 1000 }
			printBound("beside 10,000 hanging, p99: "+name, s.name, at(99), 100, "ms", fmt.Sprintf("p50 %.1f ms, most %.1f ms", at(50), at(100)))
			return nil
		})
	}
	before, err := s.cpuSeconds()
	if err != nil {
		return err
	}
	start := time.Now()
	for _, measure := range measures {
		load.Go(measure)
	}
	load.Go(func() error {
		return eachTopic(hangingSubscriptions/perTopic, 1, func(topic string) error { return own.publish(topic, "m", 1) })
	})
	err = s.profile("hanging", length, load.Wait)
	after, cpuErr := s.cpuSeconds()
	if err = errors.Join(err, cpuErr); err != nil {
		return err
	}
	printBound("  the server's share of a core", s.name, 100*(after-before)/time.Since(start).Seconds(), 30, "%", fmt.Sprint(requests.Load(), " requests hung"))
	return s.printMemory("  the server's memory")
}

// inACrowd publishes a batch to each of many topics with eight healthy subscriptions. It then gives
// each topic one that hangs and one that refuses, and goes on publishing.
func (b *bench) inACrowd(s *server) error {
	const healthy = 8
	var arrived, hung atomic.Int64
	sink, hanging := newSink(func([]byte) { arrived.Add(1) }), newHanging(&hung)
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer sink.Close()
	defer hanging.Close()
	defer refusing.Close()
	defer s.kill()
	own, err := s.site(rootKey.ID, rootKey.Secret)
	if err != nil {
		return err
	}
	subscribe := func(first int, endpoints ...string) error {
		return eachTopic(b.topics, b.clients, func(topic string) error {
			return own.subscribe(topic, first, wire.SubscriptionSettings{}, endpoints...)
		})
	}
	round := func(name string, batch int) (float64, error) {
		var owed atomic.Int64
		arrived.Store(0)
		start := time.Now()
		err := s.profile(name, b.duration, func() error {
			return eachTopic(b.topics, b.clients, func(topic string) error {
				err := until(func() (bool, error) { return owed.Load()-arrived.Load() < 4*pushWindow, nil })
				owed.Add(int64(healthy * batch))
				return errors.Join(err, own.publish(topic, "m", batch))
			})
		})
		if err == nil {
			err = until(func() (bool, error) { return arrived.Load() >= owed.Load(), nil })
		}
		return float64(owed.Load()) / time.Since(start).Seconds(), err
	}
	if err := subscribe(0, slices.Repeat([]string{sink.URL}, healthy)...); err != nil {
		return err
	}
	// A subscription's first push also makes its task, which is not part of the rate.
	if _, err := round("crowd-first", 1); err != nil {
		return err
	}
	made := 0
	phase := func(over func(rounds int) bool) (float64, error) {
		rounds, secondsEach := 0, 0.0
		for ; rounds == 0 || !over(rounds); rounds++ {
			made++
			rate, err := round(fmt.Sprint("crowd-", made), crowdBatch)
			if err != nil {
				return 0, err
			}
			secondsEach += 1 / rate
		}
		return float64(rounds) / secondsEach, nil
	}
	usual := func(rounds int) bool { return rounds == b.rounds }
	alone, err := phase(usual)
	if err = cmp.Or(err, subscribe(healthy, hanging.URL, refusing.URL)); err != nil {
		return err
	}
	beside := func(name string, over func(rounds int) bool) error {
		rate, err := phase(over)
		if err == nil {
			work := fmt.Sprintf("%d subscriptions, a fifth bad, %s", (healthy+2)*b.topics, name)
			printRate(work, s.name, rate, yardstick{"the healthy ones alone", alone, 0.8})
		}
		return err
	}
	if err := beside("until nine in ten are tried", func(int) bool { return hung.Load() >= int64(b.topics)*9/10 }); err != nil {
		return err
	}
	return beside("from then on", usual)
}

// largeFanOut publishes to 100 subscriptions that each get a JSON envelope of their own.
func largeFanOut(s *server, kind string, size, messages int) error {
	const subscriptions = 100
	sink := newSink(func([]byte) {})
	defer sink.Close()
	own, err := s.site(rootKey.ID, rootKey.Secret)
	endpoints := slices.Repeat([]string{sink.URL}, subscriptions)
	for i := 0; kind == "queue" && i < subscriptions; i++ {
		endpoints[i] = fmt.Sprint("q", i)
		err = errors.Join(err, s.put("/queues/"+endpoints[i], "{}"))
	}
	if err = errors.Join(err, s.put(topicPath, fmt.Sprintf(`{"maxBytes":%d}`, size))); err != nil {
		return err
	}
	if err := own.subscribe(topicName, 0, wire.SubscriptionSettings{Type: &kind, Format: new("JSON")}, endpoints...); err != nil {
		return err
	}
	if err := own.publish(topicName, strings.Repeat("x", size), messages); err != nil {
		return err
	}
	for i := range subscriptions {
		if err := until(func() (bool, error) {
			held, err := s.held(subscriptionPath(i))
			return held == 0, err
		}); err != nil {
			return err
		}
	}
	return s.printMemory(fmt.Sprintf("%d of %d KiB to 100 of type %s, as JSON", messages, size>>10, kind))
}
