package serverless_test

import (
	"encoding/json"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/rig/cloudformation"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

func localSettings(t *testing.T) map[string]string {
	t.Helper()
	settings, err := lambdatest.LocalSettings()
	require.NoError(t, err)
	require.NotEmpty(t, settings)
	return settings
}

// deployLocally runs the functions as sam local does.
func deployLocally(t *testing.T) (*lambdatest.Stack, client) {
	t.Helper()
	return deploy(t, lambdatest.Options{Local: true})
}

func TestLocalStackPushesRetriesAndDelays(t *testing.T) {
	t.Parallel()
	stack, c := deployLocally(t)
	event, err := os.ReadFile(filepath.Join(checkout.Root(), "infra", "sam-push.json"))
	require.NoError(t, err)
	go stack.Push.Invoke(event) //nolint:errcheck // It ends with the stack.

	healthy, reluctant := newEndpoint(t, nil), flaky(t)
	topic := c.topic(healthy, reluctant)
	// On AWS, a push that has found no work for this long has left.
	time.Sleep(3 * time.Second)
	sent := time.Now()
	require.NoError(t, c.trySend(topic, object{"body": "plain"}, object{"body": "delayed", "delaySeconds": 2}))
	healthy.await(t, "plain", 1)
	reluctant.await(t, "plain", 2)
	assert.Greater(t, healthy.await(t, "delayed", 1)[0].Sub(sent), 2*time.Second-time.Millisecond)
	assert.Zero(t, stack.Relay.Usage().Invocations)
	assert.Empty(t, stack.Accesses(), "local use must not call AWS")
}

func TestLocalConsoleSignsInOverPlainHTTP(t *testing.T) {
	t.Parallel()
	stack, _ := deployLocally(t)
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	form, err := browser.Get(stack.URL + "/console/sign-in")
	require.NoError(t, err)
	form.Body.Close()
	require.Len(t, form.Cookies(), 1)
	response, err := browser.PostForm(stack.URL+"/console/sign-in",
		url.Values{"id": {stack.AccessKeyID}, "secret": {stack.AccessKeySecret}, "token": {form.Cookies()[0].Value}})
	require.NoError(t, err)
	response.Body.Close()
	require.Equal(t, http.StatusSeeOther, response.StatusCode)
	for _, cookie := range append(form.Cookies(), response.Cookies()...) {
		assert.False(t, cookie.Secure, cookie.Name)
	}
}

func TestLocalSettingsAllowDockersHost(t *testing.T) {
	settings, err := app.SettingsFrom(localSettings(t))
	require.NoError(t, err)
	guard := transport.Guard{Allowed: settings.AllowEndpoints}
	for engine, host := range map[string]string{"Linux": "172.17.0.1", "Docker Desktop": "192.168.65.254"} {
		assert.NoError(t, guard.Check(netip.MustParseAddr(host)), engine)
	}
}

func TestLocalSettingsAreDeclaredInTheTemplate(t *testing.T) {
	settings := localSettings(t)
	for _, f := range evaluate(t, nil).OfType(cloudformation.Function) {
		for name := range properties[struct {
			Environment struct{ Variables map[string]any }
		}](t, f).Environment.Variables {
			delete(settings, name)
		}
	}
	assert.Empty(t, settings, "sam local would ignore these")
}

func TestSampleEventsRun(t *testing.T) {
	t.Parallel()
	stack, _ := deployLocally(t)
	for f, want := range map[*lambdatest.Function]string{
		stack.API: `"statusCode":20[01]`, stack.Relay: `"batchItemFailures":null`, stack.Push: "null", stack.Sweep: "null",
	} {
		samples, err := filepath.Glob(filepath.Join(checkout.Root(), "events", f.Name+"*.json"))
		require.NoError(t, err)
		require.NotEmpty(t, samples, f.Name)
		for _, sample := range samples {
			event, err := os.ReadFile(sample)
			require.NoError(t, err)
			response, err := f.Invoke(event)
			require.NoError(t, err, sample)
			assert.Regexp(t, want, string(response), sample)
		}
	}
	assert.NotContains(t, string(stack.Logs()), `"ERROR"`)
	assert.Contains(t, string(stack.Logs()), "the push function is not started")
	assert.Empty(t, stack.Accesses(), "local use must not call AWS")
}

func TestSignedEventIsAccepted(t *testing.T) {
	t.Parallel()
	dir, err := checkout.Build("./events/sign")
	require.NoError(t, err)
	sign := exec.Command(filepath.Join(dir, "sign"), "put", "/queues/q", "<Queue><DelaySeconds>1</DelaySeconds></Queue>")
	sign.Env = []string{}
	event, err := sign.Output()
	require.NoError(t, err)

	stack, _ := deployLocally(t)
	payload, err := stack.API.Invoke(event)
	require.NoError(t, err)
	var response struct {
		StatusCode int
		Headers    map[string]string
	}
	require.NoError(t, json.Unmarshal(payload, &response))
	assert.Equal(t, http.StatusCreated, response.StatusCode, "%s", payload)
	assert.Contains(t, response.Headers, "x-mns-request-id", "the Python SDK needs this spelling")
}

func TestGatewayComesFirstForSamLocal(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(checkout.Root(), "template.yaml"))
	require.NoError(t, err)
	beforeFunctions, _, _ := strings.Cut(string(text), "Type: "+cloudformation.Function)
	assert.Contains(t, beforeFunctions, "Type: AWS::ApiGatewayV2::Api")
}
