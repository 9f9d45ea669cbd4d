//go:build conformance

package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
)

// browser is one tab of headless Chromium. It fails the test on anything that a page complains of.
type browser struct {
	t   *testing.T
	ctx context.Context // chromedp keeps the tab in it
	url string
	// status is that of the page that was loaded last.
	status int
}

func startChromium(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	require.NoError(t, err, "make conformance needs Chromium on PATH")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("ignore-certificate-errors", true), // the front's is its own
		// Chromium cannot start its sandbox as root.
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 9*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	require.NoError(t, chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	return ctx
}

func openTab(chromium context.Context, t *testing.T, origin string) *browser {
	ctx, closeTab := chromedp.NewContext(chromium)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// A form that is refused has a status that Chromium notes.
			if message.Source != "network" && message.Type != "debug" {
				t.Errorf("the page complained: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	return &browser{t: t, ctx: ctx, url: origin + console.Prefix}
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err, expression)
	return value
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// flaws finds what no page may have, whatever its data.
const flaws = `[
	...[...document.querySelectorAll("script, iframe, [onerror], [onfocus], [style], main img")].map(e => "injected: " + e.outerHTML),
	...[...document.links].filter(a => a.origin != location.origin).map(a => "leads away: " + a.href),
	...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
		.filter(e => !e.labels.length && !e.ariaLabel).map(e => "no label: " + e.name),
	...document.documentElement.scrollWidth > document.documentElement.clientWidth ? ["wider than the screen"] : [],
	...getComputedStyle(document.body).margin == "0px" ? [] : ["no style sheet"],
]`

// load waits for the page that the steps lead to, checks it and returns its text.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) string {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	require.NoError(b.t, err)
	b.status = int(response.Status)
	assert.Empty(b.t, evaluate[[]string](b, flaws), response.URL)
	return evaluate[string](b, `document.querySelector("main").textContent`)
}

func (b *browser) open(path string) string {
	b.t.Helper()
	return b.load(chromedp.Navigate(b.url + path))
}

// await reloads a page until it says something, and returns its text.
func (b *browser) await(path, wanted string) string {
	b.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(250 * time.Millisecond) {
		text := b.open(path)
		if strings.Contains(text, wanted) {
			return text
		}
		require.True(b.t, time.Now().Before(deadline), "no %q in %s", wanted, text)
	}
}

// click puts the mouse on the first link or button with this text.
func (b *browser) click(label string) string {
	b.t.Helper()
	point := evaluate[[]float64](b, fmt.Sprintf(`(() => {
		const e = [...document.querySelectorAll("main a, main button"), ...document.querySelectorAll("button")].find(e => e.textContent == %q);
		e.scrollIntoView({block: "center"});
		const box = e.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`, label))
	return b.load(chromedp.MouseClickXY(point[0], point[1]))
}

// fill sets fields, given as labels and values in turn.
func (b *browser) fill(fields ...string) {
	b.t.Helper()
	for pair := range slices.Chunk(fields, 2) {
		evaluate[string](b, fmt.Sprintf(`%s.value = %q`, control(pair[0]), pair[1]))
	}
}

func control(label string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("label")].find(l => l.textContent == %q).control`, label)
}

// signIn uses only the keyboard, on the sign-in page.
func (b *browser) signIn(id, secret string) string {
	b.t.Helper()
	// The skip link and the logo come before the form.
	return b.load(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Tab + id + kb.Tab + secret + kb.Enter))
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}
