// Command peer runs one of the things that kurir is measured against, in a process of its own.
//
//	peer jetstream-sync|jetstream|goaws|empty DIR     serves on loopback, and logs where as kurir does
//	peer fsync|rsa DIR DURATION                       prints a rate
//	peer post URL DURATION                            prints the rate of pushes that nothing stores
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	goaws "github.com/Admiral-Piett/goaws/app"
	"github.com/Admiral-Piett/goaws/app/gosqs"
	"github.com/Admiral-Piett/goaws/app/router"
	nats "github.com/nats-io/nats-server/v2/server"
	"github.com/sirupsen/logrus"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: peer NAME DIR [DURATION]")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func run(name, dir, duration string) error {
	switch name {
	case "jetstream-sync", "jetstream":
		return serveJetStream(dir, name == "jetstream-sync")
	case "goaws":
		return serveGoaws()
	case "empty":
		return serveHTTP(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	case "fsync":
		return printRate(duration, func(d time.Duration) (float64, error) { return fsyncRate(dir, d) })
	case "post":
		return printRate(duration, func(d time.Duration) (float64, error) { return postRate(dir, d) })
	case "rsa":
		return printRate(duration, signingRate)
	}
	return fmt.Errorf("there is no peer %q", name)
}

func announce(url string) { slog.New(slog.NewJSONHandler(os.Stderr, nil)).Info("ready", "url", url) }

func serveJetStream(dir string, syncAlways bool) error {
	server, err := nats.NewServer(&nats.Options{
		Host: "127.0.0.1", Port: nats.RANDOM_PORT, JetStream: true, StoreDir: dir, SyncAlways: syncAlways, NoSigs: true,
	})
	if err != nil {
		return err
	}
	server.Start()
	if !server.ReadyForConnections(time.Minute) {
		return errors.New("NATS did not start")
	}
	announce(server.ClientURL())
	server.WaitForShutdown()
	return nil
}

// serveGoaws does what goaws's own main does, but on loopback and without a log line for each message.
func serveGoaws() error {
	logrus.SetLevel(logrus.ErrorLevel)
	settings := &goaws.CurrentEnvironment
	settings.Host, settings.AccountID, settings.Region = "127.0.0.1", "bench", "local"
	settings.QueueAttributeDefaults.VisibilityTimeout = 30
	settings.QueueAttributeDefaults.MaximumMessageSize = 256 << 10
	go gosqs.PeriodicTasks(time.Second, nil)
	return serveHTTP(router.New())
}

func serveHTTP(handler http.Handler) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	announce("http://" + listener.Addr().String())
	return http.Serve(listener, handler)
}
