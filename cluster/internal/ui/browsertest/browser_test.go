package browsertest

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

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

func findBrowser(t *testing.T) string {
	// The shell has no windows, profile or extensions to start, which halves the cost of these tests.
	names := []string{"chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"}
	if name := os.Getenv("TEST_CHROMIUM"); name != "" {
		names = []string{name}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const missing = "there is no browser: install Chromium, or name one in TEST_CHROMIUM"
	if os.Getenv("CI") != "" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}

// tab is a browser's tab, with a record of what its pages ask for and complain of.
type tab struct {
	t   *testing.T
	ctx context.Context
	*record
}

type record struct {
	mu                   sync.Mutex
	requests, complaints []string
}

func (r *record) add(list *[]string, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, text)
}

func (r *record) read() (requests, complaints []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests), slices.Clone(r.complaints)
}

func newBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findBrowser(t)), chromedp.NoSandbox, chromedp.WindowSize(1440, 900),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		// An emulated graphics card and the frames of animations cost more than all else.
		chromedp.DisableGPU, chromedp.Flag("disable-software-rasterizer", true), chromedp.Flag("force-prefers-reduced-motion", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), append(options, more...)...)
	t.Cleanup(cancel)
	return tab{t: t, ctx: ctx}.newTab()
}

func (b tab) newTab() tab {
	ctx, cancel := chromedp.NewContext(b.ctx)
	b.t.Cleanup(cancel)
	b.ctx, b.record = ctx, &record{}
	b.do(chromedp.Navigate("about:blank"))
	check(b.t, chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.add(&b.requests, sent.Request.URL)
		}
	}))
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Type == "error" || m.Type == "warning") {
				b.add(&b.complaints, m.Text+" "+m.URL)
			}
		}
	}()
	return b
}

// step runs a part of a story, which ends at the first part that fails.
func (b tab) step(name string, part func(*testing.T, tab)) {
	if !b.t.Run(name, func(t *testing.T) { part(t, tab{t, b.ctx, b.record}) }) {
		b.t.FailNow()
	}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, steps...))
}

// open loads the page afresh, even if only the hash differs.
func (b tab) open(url string) { b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url)) }

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	check(b.t, err)
	return value
}

func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

func (b tab) await(condition string) {
	b.t.Helper()
	check(b.t, clustertest.Await(func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); err != nil || !holds {
			page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			_, complaints := b.read()
			return fmt.Errorf("never true: %s (%v)\nthe console has %q\nthe page has:\n%.3000s", condition, fmt.Sprint(err), complaints, page)
		}
		return nil
	}))
}

func (b tab) expect(condition string) {
	b.t.Helper()
	if !evaluate[bool](b, "Boolean("+condition+")") {
		b.t.Errorf("not true: %s", condition)
	}
}

// sees waits for an element that shows all the texts.
func (b tab) sees(selector string, texts ...string) {
	b.t.Helper()
	condition := "true"
	for _, text := range texts {
		condition += fmt.Sprintf(" && (e.innerText ?? e.textContent).includes(%q)", text)
	}
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && %s)", selector, condition))
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.sees(selector)
	b.await(element(selector) + ".dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true})) || true")
}

func (b tab) press(keys string) { b.do(chromedp.KeyEvent(keys)) }

func (b tab) fill(selector, text string) {
	b.t.Helper()
	b.sees(selector)
	b.await(fmt.Sprintf("(e => (e.focus(), e.select(), true))(%s)", element(selector)))
	b.press(text)
}

// tabTo presses Tab until the focus is on such an element.
func (b tab) tabTo(selector string) {
	b.t.Helper()
	b.sees(selector)
	for range 100 {
		if b.press("\t"); evaluate[bool](b, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return
		}
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

// expectQuiet checks that the pages kept to their origin, and complained of nothing but what is excused.
func (b tab) expectQuiet(origin string, excused ...string) {
	b.t.Helper()
	requests, complaints := b.read()
	if !slices.Contains(requests, origin+"/api/v1/session") {
		b.t.Errorf("the requests were not recorded: %q", requests)
	}
	for _, url := range requests {
		if !strings.HasPrefix(url, origin+"/") {
			b.t.Errorf("the page asked for %s", url)
		}
	}
	for _, complaint := range complaints {
		if !slices.ContainsFunc(excused, func(e string) bool { return strings.Contains(complaint, e) }) {
			b.t.Errorf("the console has: %s", complaint)
		}
	}
}
