package main

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/webhook"
)

func printRate(duration string, measure func(time.Duration) (float64, error)) error {
	d, err := time.ParseDuration(duration)
	if err != nil {
		return err
	}
	rate, err := measure(d)
	if err == nil {
		fmt.Println(rate)
	}
	return err
}

// fsyncRate counts 256-byte appends by one writer, each synced.
func fsyncRate(dir string, d time.Duration) (float64, error) {
	file, err := os.Create(filepath.Join(dir, "fsync"))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	record := make([]byte, 256)
	return repeat(1, d, func() error {
		if _, err := file.Write(record); err != nil {
			return err
		}
		return file.Sync()
	})
}

// signingRate counts signatures of the MNS scheme, on every core.
func signingRate(d time.Duration) (float64, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return 0, err
	}
	digest := sha1.Sum(nil)
	return repeat(runtime.GOMAXPROCS(0), d, func() error {
		_, err := rsa.SignPKCS1v15(nil, key, crypto.SHA1, digest[:])
		return err
	})
}

// postRate counts requests by kurir's own push client, which look like its pushes but are signed only once.
func postRate(receiver string, d time.Duration) (float64, error) {
	const senders = 100
	to, err := url.Parse(receiver)
	if err != nil {
		return 0, err
	}
	secret, err := webhook.ParseSecret(endpoint.NewSecret())
	if err != nil {
		return 0, err
	}
	body := bytes.Repeat([]byte("x"), 256)
	header := http.Header{
		"User-Agent": {"kurir"}, "Content-Type": {"text/plain;charset=utf-8"}, "kurir-attempt": {"1"},
		webhook.TopicHeader: {"events"}, webhook.SubscriptionHeader: {"s0"}, "x-mns-publish-time": {"1800000000000"},
		"Idempotency-Key": nil,
	}
	webhook.SetSignature(header, model.NewID(time.Now()).String(), time.Now(), body, secret)
	// The sender keeps garbage as long as kurir does.
	ballast := make([]byte, 64<<20)
	defer runtime.KeepAlive(ballast)
	client := transport.NewClient(nil, nil, senders)
	return repeat(senders, d, func() error {
		if _, failure := client.Post(context.Background(), time.Minute, to, header, body); failure != nil {
			return errors.New(failure.Reason)
		}
		return nil
	})
}

func repeat(workers int, d time.Duration, step func() error) (float64, error) {
	var done atomic.Int64
	var all errgroup.Group
	began := time.Now()
	for range workers {
		all.Go(func() error {
			for ; time.Since(began) < d; done.Add(1) {
				if err := step(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := all.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}
