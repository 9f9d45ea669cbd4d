package lambdatest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/test/rig/cloudformation"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

var errThrottled = errors.New("the function is at its reserved concurrency")

// Function is one of the template's functions. Like Lambda, it starts an instance whenever it is
// invoked and none is idle.
type Function struct {
	// Name is api, relay, push or sweep.
	Name string
	// Binary is the path of its bootstrap.
	Binary  string
	Timeout time.Duration

	stack         *Stack
	deployed, arn string
	settings      functionSettings
	role          cloudformation.Role

	mu         sync.Mutex
	launched   int
	instances  map[string]*instance
	idle       []*instance
	running    int
	usage      Usage
	coldStarts []time.Duration
}

type functionSettings struct {
	Role                         string
	MemorySize, Timeout          int
	ReservedConcurrentExecutions *int
	Environment                  struct{ Variables map[string]any }
	EventInvokeConfig            struct{ MaximumRetryAttempts *int }
	Events                       map[string]struct {
		Type       string
		Properties struct{ Schedule string }
	}
}

// Usage is what Lambda would have billed for a function.
type Usage struct {
	Invocations int
	// Failures counts the invocations that returned an error, timed out or were killed.
	Failures  int
	Duration  time.Duration
	GBSeconds float64
	// CPU is what the invocations used, and PeakMB the most memory that an instance has had.
	CPU    time.Duration
	PeakMB int
}

// Usage returns the totals of the invocations that have ended since Stack.ResetUsage.
func (f *Function) Usage() Usage {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.usage
}

// Running counts the invocations under way.
func (f *Function) Running() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.running
}

// ColdStarts returns, for each instance, the time from exec to its first answer.
func (f *Function) ColdStarts() []time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.coldStarts)
}

// Invoke runs the function on an event and returns its response.
func (f *Function) Invoke(event []byte) ([]byte, error) {
	f.mu.Lock()
	if limit := f.settings.ReservedConcurrentExecutions; limit != nil && f.running >= *limit {
		f.mu.Unlock()
		return nil, errThrottled
	}
	f.running++
	f.mu.Unlock()

	started := time.Now()
	var response []byte
	var cpu time.Duration
	in, cold, err := f.acquire()
	if err == nil {
		before := cpuTime(in.cmd.Process)
		response, err = in.invoke(event)
		cpu = max(cpuTime(in.cmd.Process)-before, 0)
	}
	took := time.Since(started).Truncate(time.Millisecond) + time.Millisecond
	healthy := err == nil || errors.As(err, new(handlerError))
	kept := healthy && !f.stack.options.Local
	if in != nil && !kept {
		in.kill()
	}
	if errors.As(err, new(memoryError)) {
		f.stack.mu.Lock()
		f.stack.outOfMemory = append(f.stack.outOfMemory, fmt.Sprint(f.Name, ": ", err))
		f.stack.mu.Unlock()
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	f.running--
	f.usage.Invocations++
	f.usage.Duration += took
	f.usage.GBSeconds += took.Seconds() * float64(f.settings.MemorySize) / 1024
	f.usage.CPU += cpu
	if in != nil {
		f.usage.PeakMB = max(f.usage.PeakMB, in.peakMB)
	}
	if kept {
		f.idle = append(f.idle, in)
	}
	if healthy && cold {
		f.coldStarts = append(f.coldStarts, took)
	}
	if err != nil {
		f.usage.Failures++
		fmt.Fprintf(&f.stack.logs, "%s failed: %v\n", f.Name, err)
	}
	return response, err
}

// acquire returns the idle instance that ran last, or a new one.
func (f *Function) acquire() (in *instance, cold bool, err error) {
	f.mu.Lock()
	for len(f.idle) > 0 {
		in, f.idle = f.idle[len(f.idle)-1], f.idle[:len(f.idle)-1]
		if f.instances[in.accessKeyID] != nil {
			f.mu.Unlock()
			return in, false, nil
		}
	}
	f.launched++
	if in, err = f.launch(fmt.Sprintf("%s.%d", f.Name, f.launched)); err == nil {
		f.instances[in.accessKeyID] = in
	}
	f.mu.Unlock()
	if err != nil {
		return nil, true, err
	}
	// Lambda gives a slow start ten seconds, then another try within the function's timeout.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second+f.Timeout)
	defer cancel()
	return in, true, in.awaitIdle(ctx, nil)
}

// Kill ends every instance of the function at once, running or frozen.
func (f *Function) Kill() {
	f.mu.Lock()
	ids := slices.Collect(maps.Keys(f.instances))
	f.mu.Unlock()
	for _, id := range ids {
		f.stack.Kill(id)
	}
}

// Kill ends the instance that signs with an access key id, such as that of a dynamotest.Call.
func (s *Stack) Kill(accessKeyID string) {
	f := s.Signer(accessKeyID)
	f.mu.Lock()
	in := f.instances[accessKeyID]
	delete(f.instances, accessKeyID)
	f.mu.Unlock()
	if in != nil {
		in.kill()
	}
}

// Signer returns the function that an access key id belongs to, or nil.
func (s *Stack) Signer(accessKeyID string) *Function {
	name, _, _ := strings.Cut(accessKeyID, ".")
	return s.functions[name]
}

// invokeAsync queues an event, which may be lost or delivered twice.
func (f *Function) invokeAsync(event []byte) {
	s := f.stack
	faults := s.currentFaults()
	if s.strikes(faults.LostInvoke) {
		return
	}
	retries := 2
	if configured := f.settings.EventInvokeConfig.MaximumRetryAttempts; configured != nil {
		retries = *configured
	}
	deliver := func() {
		defer s.work.Add(-1)
		for attempt := 0; attempt <= retries && s.sleep(time.Duration(attempt)*time.Minute); attempt++ {
			if _, err := f.Invoke(event); err == nil {
				return
			}
		}
	}
	s.work.Add(1)
	s.background.Go(deliver)
	if s.strikes(faults.DuplicateInvoke) {
		s.work.Add(1)
		s.background.Go(deliver)
	}
}

// environment is what Lambda sets and the template adds, and nothing of the tests' own.
func (f *Function) environment() []string {
	env := append(dynamotest.Env(),
		"AWS_LAMBDA_FUNCTION_NAME="+f.deployed,
		fmt.Sprint("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=", f.settings.MemorySize),
		"GOMAXPROCS=2", // what a function of up to 3 GB sees
		"AWS_ENDPOINT_URL="+f.stack.services.URL,
		"AWS_ENDPOINT_URL_DYNAMODB="+f.stack.DB.Endpoint,
	)
	for name, value := range f.settings.Environment.Variables {
		env = append(env, fmt.Sprint(name, "=", value))
	}
	return append(env, f.stack.options.Env...)
}

// ARN returns the function's ARN.
func (f *Function) ARN() string { return f.arn }
