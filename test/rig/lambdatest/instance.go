package lambdatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// maxPayload bounds the event and the response of a synchronous invocation.
const maxPayload = 6 << 20

var (
	errExited  = errors.New("the runtime exited")
	errTimeout = errors.New("the function timed out")
)

// handlerError is an error that the handler returned. Its instance lives on.
type handlerError string

func (e handlerError) Error() string { return string(e) }

// instance is one execution environment: a process, and the runtime API that it alone talks to.
type instance struct {
	// accessKeyID tells this instance's AWS calls from all others.
	accessKeyID string
	function    *Function
	cmd         *exec.Cmd
	exited      chan struct{}
	// waiting receives when the process asks for its next event, which is when Lambda freezes it.
	waiting chan struct{}
	events  chan []byte
	results chan result
	peakMB  int
}

type result struct {
	payload []byte
	err     error
}

func (f *Function) launch(accessKeyID string) (*instance, error) {
	in := &instance{
		accessKeyID: accessKeyID, function: f, exited: make(chan struct{}),
		waiting: make(chan struct{}, 1), events: make(chan []byte, 1), results: make(chan result, 1),
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /2018-06-01/runtime/invocation/next", in.next)
	routes.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{outcome}", in.finish)
	runtimeAPI := httptest.NewServer(routes)

	command := withDescriptorLimit(f.Binary)
	in.cmd = exec.CommandContext(f.stack.ctx, command[0], command[1:]...)
	in.cmd.Env = append(f.environment(),
		"AWS_LAMBDA_RUNTIME_API="+strings.TrimPrefix(runtimeAPI.URL, "http://"), "AWS_ACCESS_KEY_ID="+accessKeyID)
	in.cmd.Stdout = &f.stack.logs
	in.cmd.Stderr = in.cmd.Stdout
	in.cmd.SysProcAttr = ownGroup()
	if err := in.cmd.Start(); err != nil {
		runtimeAPI.Close()
		return nil, err
	}
	f.stack.background.Go(func() {
		_ = in.cmd.Wait()
		close(in.exited)
		runtimeAPI.Close()
	})
	return in, nil
}

func (in *instance) next(w http.ResponseWriter, _ *http.Request) {
	in.waiting <- struct{}{}
	select {
	case <-in.exited:
	case event := <-in.events:
		w.Header().Set("Lambda-Runtime-Aws-Request-Id", rand.Text())
		w.Header().Set("Lambda-Runtime-Invoked-Function-Arn", in.function.arn)
		w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(time.Now().Add(in.function.Timeout).UnixMilli(), 10))
		_, _ = w.Write(event)
	}
}

func (in *instance) finish(w http.ResponseWriter, r *http.Request) {
	payload, err := io.ReadAll(r.Body)
	switch {
	case err != nil:
	case r.PathValue("outcome") == "error":
		err = handlerError(payload)
	case len(payload) > maxPayload:
		err = handlerError(fmt.Sprintf("the response of %d bytes is too large", len(payload)))
	}
	in.results <- result{payload, err}
	w.WriteHeader(http.StatusAccepted)
}

// awaitIdle holds the process to its limits until it asks for its next event, and freezes it. A
// start has no governor, as on Lambda.
func (in *instance) awaitIdle(ctx context.Context, cpu *governor) error {
	memoryTicks := time.Tick(memoryPeriod)
	var cpuTicks <-chan time.Time
	if cpu != nil {
		cpuTicks = time.Tick(cpuPeriod / 2)
	}
	for {
		var err error
		select {
		case <-in.waiting:
			err = cmp.Or(freeze(in.cmd.Process), in.checkMemory())
			if err == nil && cpu != nil {
				time.Sleep(cpu.debt(cpuTime(in.cmd.Process), time.Now()))
			}
			return err
		case <-in.exited:
			err = errExited
		case <-ctx.Done():
			err = errTimeout
		case <-memoryTicks:
			err = in.checkMemory()
		case <-cpuTicks:
			err = in.standStill(cpu.debt(cpuTime(in.cmd.Process), time.Now()))
		}
		if err != nil {
			return err
		}
	}
}

func (in *instance) standStill(d time.Duration) error {
	if d == 0 {
		return nil
	}
	if err := freeze(in.cmd.Process); err != nil {
		return err
	}
	time.Sleep(d)
	return thaw(in.cmd.Process)
}

// invoke thaws the process for one event. After any error but a handlerError, it must be killed.
func (in *instance) invoke(event []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), in.function.Timeout)
	defer cancel()
	var cpu *governor
	if in.function.stack.options.RealCPU {
		cpu = newGovernor(in.function.settings.MemorySize, cpuTime(in.cmd.Process), time.Now())
	}
	if err := thaw(in.cmd.Process); err != nil {
		return nil, err
	}
	in.events <- event
	if err := in.awaitIdle(ctx, cpu); err != nil {
		return nil, err
	}
	r := <-in.results
	return r.payload, r.err
}

func (in *instance) kill() {
	_ = in.cmd.Process.Kill()
	<-in.exited
}
