package console

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// patience bounds each wait. Only a failing test uses it up.
const patience = 30 * time.Second

// browser is one tab in a Chromium of its own.
type browser struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu       sync.Mutex // guards the fields below
	faults   []string
	expected []string // parts of the faults that the test provokes
}

func openBrowser(t *testing.T, origin string) *browser {
	t.Helper()
	// The whole browser takes several times as long as its headless shell to start.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium-headless-shell"),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("hide-scrollbars", true))
	b := &browser{t: t, origin: origin}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator, chromedp.WithListener(b.observe))
	t.Cleanup(closeTab)
	b.ctx = ctx
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)), `start Chromium, which "scripts/setup test" installs`)
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		require.Empty(t, b.faults, "the page's log")
	})
	return b
}

func (b *browser) observe(event any) {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.fault(e.ExceptionDetails.Text + " " + e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.fault("a call of console." + string(e.Type))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" || e.Entry.Level == "warning" {
			b.fault(e.Entry.Text + " " + e.Entry.URL)
		}
	case *network.EventRequestWillBeSent:
		// The browser draws its own date picker from a data URL.
		if url := e.Request.URL; !strings.HasPrefix(url, b.origin+"/") && !strings.HasPrefix(url, "data:") {
			b.fault("a request for " + url)
		}
	}
}

func (b *browser) fault(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, part := range b.expected {
		if strings.Contains(text, part) {
			return
		}
	}
	b.faults = append(b.faults, text)
}

// expect allows log entries that contain part: Chromium logs every reply that is not a success.
func (b *browser) expect(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, part)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// evaluate runs a script in which each %s stands for a string literal.
func evaluate[T any](b *browser, script string, texts ...string) T {
	b.t.Helper()
	literals := make([]any, len(texts))
	for i, text := range texts {
		literal, err := json.Marshal(text)
		require.NoError(b.t, err)
		literals[i] = literal
	}
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(script, literals...), chromedp.EvalAwaitPromise))
	require.NoError(b.t, err, script)
	return value
}

// await returns once a condition holds in the page.
func (b *browser) await(condition string, texts ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); !evaluate[bool](b, "Boolean("+condition+")", texts...); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s with %q. The page says:\n%s", condition, texts, b.text("body"))
		}
	}
}

// visit opens an address within the console, such as "#/jobs", and waits for its page.
func (b *browser) visit(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(b.origin+"/ui/"+address))
	b.await(`document.querySelector('main')`)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `document.querySelector(%s).innerText`, selector)
}

func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(%s)].map(e => e.textContent)`, selector)
}

// see waits until an element has the text in it.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%s)].some(e => e.textContent.includes(%s))`, selector, text)
}

// seeAll waits until the elements' texts are exactly those given.
func (b *browser) seeAll(selector string, texts ...string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%s)].map(e => e.textContent).join('|') === %s`, selector, strings.Join(texts, "|"))
}

// reachable is the part of the page that a user can act on.
const reachable = `([...document.querySelectorAll('dialog[open]')].at(-1) ?? document)`

// press clicks, with the mouse, the first control whose label starts so.
func (b *browser) press(label string) {
	b.t.Helper()
	const control = `[...` + reachable + `.querySelectorAll('button, a, summary')].find(e => e.textContent.startsWith(%s) && !e.closest('[inert]'))`
	b.await(control, label)
	at := evaluate[[2]float64](b, `(e => {
		e.scrollIntoView({block: 'center', inline: 'center'});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+control+`)`, label)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// fill gives a field its value, as a paste would.
func (b *browser) fill(name, value string) {
	b.t.Helper()
	const field = reachable + `.querySelector('[name="' + %s + '"]')`
	b.await(field, name)
	require.Equal(b.t, value, evaluate[string](b, `(e => {
		e.focus();
		e.value = %s;
		for (const kind of ['input', 'change']) e.dispatchEvent(new Event(kind, {bubbles: true}));
		return e.value;
	})(`+field+`)`, value, name))
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// submit presses a dialog's button, and waits for the dialog to give way to a notice.
func (b *browser) submit(label, notice string) {
	b.t.Helper()
	b.press(label)
	b.see(".toast", notice)
	b.await(`!document.querySelector('dialog')`)
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("token", token)
	b.press("Sign in")
	b.see(".status", "Sign out")
}
