package jsonapi_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/transcript"
	"github.com/kurir-mq/kurir/test/target"
)

func TestTheWebhookGuidesCommandsWork(t *testing.T) {
	t.Parallel()
	script := strings.Join(blocks(t, "guides/webhooks.md", "sh"), "")
	target.Each(t, func(t *testing.T, tg *target.Target) {
		var pushes transcript.Buffer
		receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(&pushes, r.URL.Path+" "+string(body)+"\n")
		}))
		defer receiver.Close()
		cmd := exec.CommandContext(t.Context(), "sh", "-eu", "-c", script)
		cmd.Env = tg.Command().Env
		cmd.Env = append(cmd.Env, "CUSTOMER_URL="+receiver.URL+"/customer", "CHAT_URL="+receiver.URL+"/chat",
			"PATH="+filepath.Dir(target.Binary(t))+string(filepath.ListSeparator)+os.Getenv("PATH"))
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)

		require.Eventually(t, func() bool {
			return strings.Count(pushes.String(), `/customer {"type": "invoice.paid"`) >= 2 && strings.Contains(pushes.String(), `/chat {"id"`)
		}, patience, 20*time.Millisecond, "the push, its replay and the test event")
		assert.NotContains(t, pushes.String(), "user.created")
		link := regexp.MustCompile(regexp.QuoteMeta(tg.URL) + `/console/portal\S+`).Find(output)
		page, err := http.Get(string(link))
		require.NoError(t, err, "%s", output)
		defer page.Body.Close()
		assert.Equal(t, http.StatusOK, page.StatusCode)
	})
}
