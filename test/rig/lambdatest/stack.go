// Package lambdatest runs template.yaml on this machine, without Docker: the real functions behind
// the Lambda runtime API, frozen between invocations and held to Lambda's limits, with the front, the
// stream, the schedule and the other services that they use, over the stand-in of package dynamotest.
package lambdatest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/cloudformation"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/transcript"
)

// Options changes a stack. The zero value deploys the template's defaults, except that pushes to
// loopback are allowed.
type Options struct {
	// Parameters override the template's, as {"Front": "HttpApi"} does.
	Parameters map[string]string
	// Env is added to every function's environment, as NAME=value.
	Env []string
	// Settings, unless empty, is the JSON of the secret that the parameter SettingsSecretArn names.
	Settings string
	// Timeouts override the template's, by function name.
	Timeouts map[string]time.Duration
	// Minute is how often the schedule ticks: a real minute if zero, and only by Tick if negative.
	Minute time.Duration
	// MemorySizes override the template's, in MB by function name.
	MemorySizes map[string]int
	// RealCPU holds each invocation to its function's share of a core. That makes it several times
	// slower, so it is for tests of cost and of what a function does when it is short of CPU.
	RealCPU bool
	// DropHeaders are the request headers that the front does not pass on.
	DropHeaders []string
	// Local runs the functions as sam local does: with the settings of infra/sam-env.json, an instance
	// for each invocation, and no table, stream, schedule or secret.
	Local bool
}

// Faults says what Lambda does wrong. A rate is a probability. DynamoDB's faults are set on DB.
type Faults struct {
	Seed uint64
	// DuplicateBatch is the rate of stream batches delivered twice.
	DuplicateBatch float64
	// DuplicateInvoke and LostInvoke are rates of asynchronous invocations.
	DuplicateInvoke, LostInvoke float64
	// PayloadAsObject writes the event of a failed batch to the bucket as an object, not as a string.
	PayloadAsObject bool
	// StreamStalled holds all stream records back.
	StreamStalled bool
}

// Stack is a deployed template.
type Stack struct {
	// URL is the endpoint. It is plain HTTP, though the function sees TLS as it does on AWS.
	URL string
	// AccessKeyID and AccessKeySecret are the root key.
	AccessKeyID, AccessKeySecret string
	// DB has the meter and DynamoDB's faults. Its Prefix is the stack's name and table prefix.
	DB       *dynamotest.DB
	Template *cloudformation.Stack

	API, Relay, Push, Sweep *Function

	options         Options
	ctx             context.Context
	cancel          context.CancelFunc
	background      sync.WaitGroup
	front, services *httptest.Server
	functions       map[string]*Function
	scheduled       []*Function
	pumps           []*pump
	secrets         map[string]string
	logs            transcript.Buffer
	// work counts the asynchronous invocations that have not ended.
	work atomic.Int64

	mu       sync.Mutex
	faults   Faults
	random   *rand.Rand
	objects  map[string][]byte
	accesses map[Access]bool
	clock    time.Time
	// outOfMemory has a line for each instance that passed its memory.
	outOfMemory     []string
	notifications   []Notification
	disabledDevices map[string]bool
}

// New deploys a stack that closes with the test. The test fails if a function made an AWS call that
// its role does not allow, or passed its memory.
func New(tb testing.TB, options Options) *Stack {
	tb.Helper()
	s, err := Open(options)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		logs := s.Logs()
		s.Close()
		assert.Empty(tb, s.Denied(), "calls that the roles in template.yaml do not allow")
		assert.Empty(tb, s.OutOfMemory())
		if tb.Failed() {
			tb.Logf("the end of the functions' logs:\n%s", withoutMetrics(logs))
		}
	})
	return s
}

// Open is New for a program that is not a test.
func Open(options Options) (*Stack, error) {
	db, err := dynamotest.Open()
	if err != nil {
		return nil, err
	}
	s := &Stack{
		DB: db, options: options, clock: time.Now().Truncate(time.Hour),
		functions: map[string]*Function{}, secrets: map[string]string{}, objects: map[string][]byte{}, accesses: map[Access]bool{},
		disabledDevices: map[string]bool{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.SetFaults(Faults{})
	s.front, s.services = httptest.NewServer(http.HandlerFunc(s.serveFront)), httptest.NewServer(s.serviceRoutes())
	s.URL = s.front.URL
	if err := s.deploy(); err != nil {
		s.Close()
		return nil, err
	}
	if options.Minute >= 0 {
		s.background.Go(func() {
			for s.sleep(cmp.Or(options.Minute, time.Minute)) {
				event := s.nextTick()
				for _, f := range s.scheduled {
					f.invokeAsync(event)
				}
			}
		})
	}
	return s, nil
}

// Close kills the functions and stops everything else.
func (s *Stack) Close() {
	s.cancel()
	s.front.Close()
	s.services.Close()
	s.background.Wait()
	s.DB.Close()
}

// Tick fires the schedule once and waits for the function that it starts. Each tick's event is
// dated a minute after the last.
func (s *Stack) Tick() error {
	event := s.nextTick()
	var failures error
	for _, f := range s.scheduled {
		_, err := f.Invoke(event)
		failures = errors.Join(failures, err)
	}
	return failures
}

func (s *Stack) nextTick() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock = s.clock.Add(time.Minute)
	return encode(events.EventBridgeEvent{
		Version: "0", DetailType: "Scheduled Event", Source: "aws.events", Time: s.clock.UTC(), Detail: []byte("{}"),
		AccountID: dynamotest.Account, Region: dynamotest.Region,
	})
}

// Streaming reports whether any stream record is waiting or being delivered.
func (s *Stack) Streaming() bool {
	return slices.ContainsFunc(s.pumps, func(p *pump) bool { return p.backlog() > 0 })
}

// Idle reports whether no stream record or asynchronous invocation is waiting or under way.
func (s *Stack) Idle() bool { return !s.Streaming() && s.work.Load() == 0 && !s.Streaming() }

// ResetUsage zeroes the meters of the functions and of DynamoDB.
func (s *Stack) ResetUsage() {
	s.DB.ResetUsage()
	for _, f := range s.functions {
		f.mu.Lock()
		f.usage = Usage{}
		f.mu.Unlock()
	}
}

// OutOfMemory describes each instance that was killed for passing its memory.
func (s *Stack) OutOfMemory() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.outOfMemory)
}

// SetFaults replaces Lambda's faults.
func (s *Stack) SetFaults(faults Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults, s.random = faults, rand.New(rand.NewPCG(faults.Seed, 1))
}

func (s *Stack) currentFaults() Faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

func (s *Stack) strikes(rate float64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rate > 0 && s.random.Float64() < rate
}

// sleep reports false if the stack closes first.
func (s *Stack) sleep(d time.Duration) bool {
	select {
	case <-s.ctx.Done():
	case <-time.After(d):
	}
	return s.ctx.Err() == nil
}

// Logs returns what the functions have printed, metrics included.
func (s *Stack) Logs() []byte { return []byte(s.logs.String()) }

func withoutMetrics(logs []byte) []byte {
	lines := slices.DeleteFunc(slices.Collect(bytes.Lines(logs)), func(line []byte) bool { return bytes.Contains(line, []byte(`"_aws"`)) })
	return bytes.Join(lines[max(0, len(lines)-40):], nil)
}
