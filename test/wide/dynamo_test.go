package wide_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// BenchmarkDynamoDB gives the requests that each operation makes of DynamoDB, and what they are billed.
// It is served by a new instance that has no worker, like Lambda's api function, so the figures leave out
// what a job does after the answer.
func BenchmarkDynamoDB(b *testing.B) {
	b.Run("small", func(b *testing.B) { meterAll(b, size{resources: 10, messages: 1000}) })
	b.Run("large", func(b *testing.B) { meterAll(b, size{resources: 300, messages: 10_000}) })
}

func meterAll(b *testing.B, s size) {
	ops := slices.DeleteFunc(chosen(b), func(op operation) bool { return op.binaryOnly })
	for _, variable := range dynamotest.Env() {
		name, value, _ := strings.Cut(variable, "=")
		b.Setenv(name, value)
	}
	db := dynamotest.New(b)
	config := settings(b, "KURIR_DYNAMODB_ENDPOINT", db.Endpoint, "KURIR_TABLE_PREFIX", db.Prefix)
	known := fill(b, server.Config{Store: "dynamodb", Settings: config}, s, startReceiver(b, "127.0.0.1:0"))
	var recording atomic.Pointer[[]dynamotest.Change]
	db.Watch(func(change dynamotest.Change) {
		if changes := recording.Load(); changes != nil {
			*changes = append(*changes, change)
		}
	})
	report(b, "requests  read units  write units", ops, func(op *operation) (row, error) {
		recording.Store(new([]dynamotest.Change))
		defer func() { db.Undo(b, *recording.Swap(nil)) }()
		url, stop := serveAPI(b, config)
		defer stop()
		w := newWorld(b, url, known)
		defer w.close()
		call := op.prepare(w)
		db.ResetUsage()
		err := call()
		used := db.Usage()
		return row{*op, used.Units(), fmt.Sprintf("%8d  %10.1f  %11.0f", used.Requests, used.ReadUnits, used.WriteUnits)}, err
	})
}

func serveAPI(b *testing.B, config app.Settings) (url string, stop func()) {
	tables, err := app.DynamoDB(b.Context(), config)
	require.NoError(b, err)
	instance, err := app.New(b.Context(), app.Config{
		Settings: config, Store: tables, Log: slog.New(slog.DiscardHandler), Metrics: metric.Discard{}, Relayed: true,
		PublicURL: func(context.Context) (string, error) { return url, nil },
	})
	require.NoError(b, err)
	front := httptest.NewServer(instance.Handler())
	return front.URL, func() {
		front.Close()
		instance.Broker.Pusher.Close()
		require.NoError(b, tables.Close())
	}
}
