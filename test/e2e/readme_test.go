package e2e_test

import (
	"bufio"
	"cmp"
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

	"github.com/kurir-mq/kurir/test/rig/checkout"
	"github.com/kurir-mq/kurir/test/target"
)

// terminal is a command that keeps running, and the lines that it prints.
type terminal chan string

func openTerminal(t *testing.T, cmd *exec.Cmd) terminal {
	t.Helper()
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	lines := make(terminal, 100)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}

// shows waits for a line that matches, and returns its submatches.
func (lines terminal) shows(t *testing.T, pattern string) []string {
	t.Helper()
	for {
		line := await(t, lines)
		require.NotEmpty(t, line, "the command ended without printing %s", pattern)
		t.Log(line)
		if match := regexp.MustCompile(pattern).FindStringSubmatch(line); match != nil {
			return match
		}
	}
}

func TestTheReadmesCommandsWork(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile(filepath.Join(checkout.Root(), "README.md"))
	require.NoError(t, err)
	installed := t.TempDir()
	// Only the ports differ from a reader's, whose 7480 and 9000 are free.
	user := target.Command(t).Env
	user = append(user, "KURIR_LISTEN=127.0.0.1:0", "PATH="+installed+string(filepath.ListSeparator)+os.Getenv("PATH"))
	developer := append(os.Environ(), "GOBIN="+installed)
	down := httptest.NewServer(nil)
	down.Close()
	shell := func(line string, env []string) *exec.Cmd {
		cmd := exec.Command("sh", "-c", "exec "+strings.ReplaceAll(line, "http://127.0.0.1:9000", down.URL))
		cmd.Dir, cmd.Env = checkout.Root(), env
		return cmd
	}

	var listener terminal
	var printed, traced string
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)^```").FindAllStringSubmatch(string(readme), -1) {
		for line := range strings.Lines(block[1]) {
			switch {
			case strings.HasPrefix(line, "make test"):
				// That is what runs this test.
				assert.Contains(t, run(t, shell("make --dry-run test", developer)), "go test")
			case strings.HasPrefix(line, "kurir serve"):
				url := openTerminal(t, shell(line, user)).shows(t, `ready.*(http://127\.0\.0\.1:\d+)`)[1]
				user = append(user, "KURIR_ENDPOINT="+url)
			case strings.HasPrefix(line, "kurir listen"):
				listener = openTerminal(t, shell(line, user))
				listener.shows(t, "Listening")
			case strings.HasPrefix(line, "kurir trace"):
				// A reader types slower than the pushes go out.
				require.Eventually(t, func() bool {
					traced = run(t, shell(line, user))
					return strings.Count(traced, "attempt 1") == 2 && strings.Contains(traced, "next try")
				}, patience, 100*time.Millisecond)
			case strings.HasPrefix(line, "kurir"):
				printed += run(t, shell(line, user))
			default:
				run(t, shell(line, developer))
			}
		}
	}
	listener.shows(t, ` verified .*\{"order": 1\}`)
	assert.Contains(t, printed, "resize 7.png")
	shown := regexp.MustCompile("(?ms)^```text\n(.*?)^```").FindSubmatch(readme)
	require.NotNil(t, shown, "the README shows no trace")
	assert.Equal(t, withoutChance(string(shown[1])), withoutChance(traced))
}

// withoutChance blanks what differs from one run of a trace to the next: ids, times, ports and latencies.
func withoutChance(trace string) string {
	return regexp.MustCompile(`[0-9A-F]{32}|\d{4}-[\d-]+ [\d:]+|kurir-listen-\w+|:\d+/? +\d+ms +`).ReplaceAllString(trace, "_")
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(checkout.Root(), "docs", "*.md"))
	require.NoError(t, err)
	guides, err := filepath.Glob(filepath.Join(checkout.Root(), "docs", "guides", "*.md"))
	require.NoError(t, err)
	for _, page := range append(append(pages, guides...), filepath.Join(checkout.Root(), "README.md"), filepath.Join(checkout.Root(), "CHANGELOG.md")) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(string(text), -1) {
			file := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if assert.FileExists(t, file, "linked from %s", filepath.Base(page)) && link[2] != "" {
				assert.Contains(t, anchorsOf(t, file), link[2], "%s, linked from %s", filepath.Base(file), filepath.Base(page))
			}
		}
	}
}

// anchorsOf returns the names that GitHub gives to a page's headings.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}
