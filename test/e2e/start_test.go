package e2e_test

import (
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app/keyfile"
	"github.com/kurir-mq/kurir/test/target"
)

func TestEveryKindBecomesReady(t *testing.T) {
	t.Parallel()
	target.Each(t, func(t *testing.T, tg *target.Target) {
		for _, path := range []string{"/healthz", "/readyz"} {
			status, body := get(t, http.DefaultClient, tg.URL+path)
			assert.Equal(t, http.StatusOK, status, path)
			assert.Equal(t, "ok\n", body, path)
		}
	})
}

func TestAStartThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	running := target.Start(t)
	address := strings.TrimPrefix(running.URL, "http://")
	crowded := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(crowded, "notes.txt"), nil, 0o600))

	for name, c := range map[string]struct {
		flags []string
		exit  int
		says  []string
	}{
		"port taken":       {[]string{"--listen", address}, 1, []string{address, "in use", "--listen"}},
		"folder taken":     {[]string{"--data", running.Data}, 1, []string{running.Data, "in use by another kurir"}},
		"foreign folder":   {[]string{"--data", crowded}, 1, []string{"notes.txt", "not a kurir store"}},
		"no port":          {[]string{"--listen", "127.0.0.1"}, 1, []string{"missing port", "--listen"}},
		"half a key":       {[]string{"--access-key-id", "only"}, 1, []string{"KURIR_ACCESS_KEY_SECRET"}},
		"half of TLS":      {[]string{"--tls-cert", "cert.pem"}, 1, []string{"--tls-key"}},
		"unused endpoint":  {[]string{"--dynamodb-endpoint", running.URL}, 1, []string{"--store dynamodb"}},
		"bad network":      {[]string{"--trusted-proxies", "10.0.0.0/8, proxy"}, 2, []string{"--trusted-proxies", `"proxy"`}},
		"bad public URL":   {[]string{"--public-url", "mq.example.com"}, 2, []string{"--public-url", "https://"}},
		"no room for work": {[]string{"--max-requests", "0"}, 1, []string{"--max-requests"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := target.Command(t, append([]string{"serve"}, c.flags...)...)
			cmd.Env = append(cmd.Env, "KURIR_LISTEN=127.0.0.1:0")
			exit, output := refusal(t, cmd)
			assert.Equal(t, c.exit, exit)
			for _, part := range c.says {
				assert.Contains(t, output, part)
			}
		})
	}
}

func TestTheFirstStartMakesAKeyThatLaterStartsKeep(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	tg := target.Start(t, target.Env("HOME="+home, "USERPROFILE="+home,
		"KURIR_ACCESS_KEY_ID=", "KURIR_ACCESS_KEY_SECRET=", "KURIR_ACCOUNT_ID=", "KURIR_DATA="))
	status, _ := tg.Call(http.MethodGet, "/metrics", "")
	require.Equal(t, http.StatusUnauthorized, status, "there is no default key")

	file := filepath.Join(home, ".kurir", "root-key.env")
	key, err := keyfile.Load(file)
	require.NoError(t, err)
	if info, err := os.Stat(file); assert.NoError(t, err) && runtime.GOOS != "windows" {
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
	assert.Equal(t, filepath.Join(home, ".kurir", "data"), tg.Fact("data"))

	account := tg.Account
	tg.Restart()
	tg.KeyID, tg.Secret = key.ID, key.Secret
	status, _ = tg.Call(http.MethodGet, "/metrics", "")
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, account, tg.Account)

	backup := target.Command(t, "backup", "-", "--endpoint", tg.URL)
	backup.Env = append(backup.Env, "HOME="+home, "USERPROFILE="+home)
	assert.Contains(t, run(t, backup), "kurir-backup", "the same user's CLI finds the key")
	assert.Contains(t, tg.Logs(), key.ID)
	assert.NotContains(t, tg.Logs(), key.Secret)
}
