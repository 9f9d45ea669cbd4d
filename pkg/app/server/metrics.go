package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/store"
)

const metricsPath = "/metrics"

// measures records for Prometheus, and keeps the last hour for the console.
type measures struct {
	metric.Memory
	registry *prometheus.Registry
	counters map[metric.Counter]*prometheus.CounterVec
	timers   map[metric.Timer]*prometheus.HistogramVec
}

func newMeasures() *measures {
	m := &measures{
		registry: prometheus.NewRegistry(),
		counters: map[metric.Counter]*prometheus.CounterVec{}, timers: map[metric.Timer]*prometheus.HistogramVec{},
	}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, counter := range metric.Counters {
		m.counters[counter] = prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kurir_" + string(counter) + "_total", Help: "Counted since the start.",
		}, []string{"account"})
	}
	for _, timer := range metric.Timers {
		m.timers[timer] = prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kurir_" + string(timer) + "_seconds", Help: "Timed since the start.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 600, 3600},
		}, []string{"account"})
		m.registry.MustRegister(m.timers[timer])
	}
	return m
}

func (m *measures) Add(account string, counter metric.Counter, n int) {
	m.Memory.Add(account, counter, n)
	m.counters[counter].WithLabelValues(account).Add(float64(n))
}

func (m *measures) Observe(account string, timer metric.Timer, d time.Duration) {
	m.timers[timer].WithLabelValues(account).Observe(d.Seconds())
}

func (s *Server) metricsHandler(m *measures, opened store.Store) http.Handler {
	// Each series starts at zero, because rate() misses the event that creates one.
	for counter, series := range m.counters {
		if counter == metric.Refused || counter == metric.Errors {
			series.WithLabelValues("")
		}
		series.WithLabelValues(s.Account)
		// Where backlogs are counted, each has its own series of expired messages.
		if counter != metric.Expired || opened.Shared() {
			m.registry.MustRegister(series)
		}
	}
	// Counting on DynamoDB is billed, and an idle server should cost nothing.
	if !opened.Shared() {
		counted := newBacklogs(s.App)
		m.registry.MustRegister(counted)
		s.closers = append(s.closers, counted.close)
	}
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn), ErrorHandling: promhttp.HTTPErrorOnError,
		MaxRequestsInFlight: 4,
	})
}

func (s *Server) serveMetrics(ctx context.Context, metrics http.Handler) error {
	if s.config.MetricsListen == "" {
		return nil
	}
	listener, err := s.listen(ctx, "--metrics-listen", s.config.MetricsListen)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+metricsPath, metrics)
	s.serveHTTP(listener, nil, mux)
	s.facts = append(s.facts, "metrics", baseURL(s.config.MetricsListen, listener, false)+metricsPath)
	return nil
}
