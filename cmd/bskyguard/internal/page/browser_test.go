//go:build browser

package page_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

var screenshots = flag.String("screenshots", "", "write a PNG of each screen, at both sizes and in both colour schemes, to this directory")

const phoneWidth, phoneHeight = 390, 740

// A tab is one tab of a headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // It will not start as root otherwise.
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := tab{t, ctx}
	b.look(phoneWidth, phoneHeight, 1, "light")
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b.t, err)
	return value
}

// await waits for words to be shown, on this screen or one that is loading.
func (b tab) await(words string) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(t *assert.CollectT) {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText + (document.getElementById("notice")?.textContent ?? "") : ""`))
		assert.Contains(t, text, words)
	}, patience, checkEvery)
}

type point struct{ X, Y float64 }

// centre returns where an element is on the screen.
func (b tab) centre(selector string) point {
	b.t.Helper()
	xy := evaluate[[2]float64](b, fmt.Sprintf(`(r => [r.x + r.width / 2, r.y + r.height / 2])(document.querySelector(%q).getBoundingClientRect())`, selector))
	return point{xy[0], xy[1]}
}

// reach moves an element out from under the bars at the screen's edges.
func (b tab) reach(selector string) point {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf(`document.querySelector(%q).scrollIntoView({block: "center"}), true`, selector))
	return b.centre(selector)
}

// aim skips the time for which an element is new, and returns where it takes a tap.
func (b tab) aim(selector string) point {
	b.t.Helper()
	script := fmt.Sprintf(`(el => (el.getAnimations().forEach(a => a.finish()), getComputedStyle(el).pointerEvents != "none"))(document.querySelector(%q))`, selector)
	require.Eventually(b.t, func() bool {
		armed, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](script))
		return armed
	}, patience, checkEvery, selector)
	return b.reach(selector)
}

func (b tab) touch(at point) {
	b.t.Helper()
	for _, event := range []input.DispatchTouchEventParams{
		{Type: input.DispatchTouchEventTypeTouchStart, TouchPoints: []*input.TouchPoint{{X: at.X, Y: at.Y}}},
		{Type: input.DispatchTouchEventTypeTouchEnd, TouchPoints: []*input.TouchPoint{}},
	} {
		_, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, event)
		require.NoError(b.t, err)
	}
}

func (b tab) tap(selector string) {
	b.t.Helper()
	b.touch(b.aim(selector))
}

func (b tab) signIn(address, password string) {
	b.do(chromedp.Navigate(address), chromedp.SendKeys(chromedp.CSS("[name=password]"), password+"\r"))
	b.await("Inbox")
}

func (b tab) fitsItsWidth(screen string) {
	b.t.Helper()
	assert.Zero(b.t, evaluate[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"), "%s scrolls sideways", screen)
}

func TestAnOwnersDayInABrowser(t *testing.T) {
	s := newShop(t)
	b := openTab(t)
	b.signIn(s.Owner, ownerPassword)
	b.await("Nothing waits for you")

	// Drafts arrive without a reload, as text, and leave a reason that is being typed alone.
	hostile := `<img src=x onerror="document.title='ran'"> https://example.com/` + fmt.Sprintf("%0150d", 0)
	first := s.draft(s.reply(hostile, hostile))
	b.await("onerror")
	b.tap(".draft .reject summary")
	b.do(chromedp.SendKeys(chromedp.CSS("[name=reason]"), "not our "))
	elsewhere := s.draft(batchctx.Post("Decide this one elsewhere."))
	s.draft(s.reply("When do you open?", "At nine."), s.reply("And close?", "Never."))
	b.await("At nine.")
	require.NoError(t, s.ledger.Reject(t.Context(), elsewhere, "terminal", "no"))
	b.await("By terminal: no")
	b.fitsItsWidth("a long address")
	assert.Equal(t, "(3) Inbox · bskyguard", evaluate[string](b, "document.title"))
	b.do(chromedp.KeyEvent("tone\r"))
	b.await("By the owner: not our tone")
	assert.Contains(t, s.item(first, 0).Reason, "not our tone")

	b.tap(".draft .primary")
	b.await("View on Bluesky")
	require.Equal(t, []string{"At nine."}, s.posted())

	// Neither a pause nor a new draft disturbs an edit.
	b.tap(".actions a")
	b.await("6 of 300 characters")
	b.do(chromedp.Focus(chromedp.CSS("#text")))
	evaluate[bool](b, `document.getElementById("text").select(), true`)
	b.do(chromedp.KeyEvent("At five,\rsharp."))
	last := s.draft(batchctx.Post("One more."))
	b.tap("#pause button")
	b.await("Paused. Nothing goes out.")
	b.await("15 of 300 characters")
	b.tap(".editor .primary")
	b.await("It goes out when you end the pause.")
	require.Len(t, s.posted(), 1)
	b.tap("#banners button")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.ElementsMatch(t, []string{"At nine.", "At five,\nsharp."}, s.posted())
	}, patience, checkEvery)

	b.do(chromedp.Navigate(s.Owner + "/undo"))
	b.tap("[name=last]")
	b.await("Will be deleted")
	require.Len(t, s.posted(), 2)
	b.tap(".danger")
	b.await("Deleted: 2 records")
	evaluate[bool](b, "history.back(), true")
	b.await("Nothing to delete")
	assert.Empty(t, s.posted())
	assert.Equal(t, ledgerfile.AwaitingApproval, s.item(last, 0).State)
}

func TestEveryScreenOfTheDemoFitsAPhone(t *testing.T) {
	s := newMachine(t, t.TempDir()).startServer("--demo")
	b := openTab(t)
	b.do(chromedp.Navigate(s.Owner))
	b.visit("signin", "Sign in")
	b.signIn(s.Owner, s.OwnerPassword)
	evaluate[bool](b, `document.querySelector("figure img").loading = "eager", true`)
	require.Eventually(t, func() bool { return evaluate[int](b, `document.querySelector("figure img").naturalWidth`) == 960 }, patience, checkEvery)
	b.visit("inbox", "5 drafts waiting")
	b.do(chromedp.Navigate(s.Owner + "/history?state=unknown"))
	b.tap(".resolve summary")
	b.visit("resolve", "It is not there")
	b.tap(".resolve [value=failed]")
	b.await("It was looked for, and was not there.")
	b.do(chromedp.Navigate(s.Owner))
	b.tap(".question button")
	b.await("Dismissed.")
	b.do(chromedp.Navigate(s.Owner))
	if *screenshots != "" {
		b.look(390, 720, 1.5, "light")
		b.save("inbox.png")
		b.look(phoneWidth, phoneHeight, 1, "light")
	}
	b.tap(".draft .primary")
	b.await("View on Bluesky")
	b.tap(".group:nth-child(2) .select")
	b.visit("approved", "selected")
	b.tap("[data-select=none]")
	b.tap(".group:nth-child(4) .reject summary")
	b.visit("reject", "It is a bot")
	b.touch(point{phoneWidth / 2, phoneHeight - 90})
	b.tap(".group:last-child .later summary")
	b.visit("later", "In 4 hours")
	b.tap("[open] [value='4h']")
	b.visit("rules", "(in 4 h)")
	b.tap(".group:nth-child(3) .actions a")
	b.await("Save and send")
	b.do(chromedp.SendKeys(chromedp.CSS("#text"), "<think>"))
	b.tap(".editor .primary")
	b.visit("edit", "was not saved")
	b.tap("#pause button")
	b.await("Paused.")
	b.do(chromedp.Navigate(s.Owner))
	b.tap(".draft .primary")
	b.await("when you end the pause")
	for _, screen := range [][2]string{{"outbox", "Stop"}, {"scheduled", "Send now"}, {"history", "Refused"}, {"report", "Coverage"}, {"people", "samplebot.test"}, {"missing", "nothing at this address"}} {
		b.do(chromedp.Navigate(s.Owner + "/" + screen[0]))
		b.visit(screen[0], screen[1])
	}
	b.do(chromedp.Navigate(s.Owner + "/undo"))
	b.visit("undo", "Paused.")
	b.tap("[name=last]")
	b.visit("undolist", "Will be deleted")
	b.do(chromedp.Navigate(s.Owner + "/history?state=unknown"))
	b.visit("empty", "No unknown items")
}

func TestABatchIsApprovedAndAnUnknownItemResolvedOnAPhone(t *testing.T) {
	s := newShop(t)
	s.ledger.SetClock(func() time.Time { return time.Now().Add(-time.Minute) })
	s.pds.Inject("com.atproto.repo.applyWrites", mockpds.Drop())
	lost := s.send(batchctx.Post("Lost on the way."))
	s.draft(batchctx.Thread(s.reader.Post("When do you open?").URI, "At nine.", "At five, and at noon on Sundays.")...)
	s.draft(batchctx.Post("The menu.").WithImage(picture(t, 300, 1200), "A long menu"))
	b := openTab(t)
	b.signIn(s.Owner, ownerPassword)

	assert.Greater(t, evaluate[float64](b, `(img => img.clientHeight / 4)(document.querySelector("figure img"))`), 250.0, "a tall image is as wide as its draft")
	b.tap(".whole .reject summary")
	b.visit("batch", "Reject all 2")
	b.touch(point{phoneWidth / 2, phoneHeight - 90})
	b.tap(".whole .primary")
	b.await("View on Bluesky")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.ElementsMatch(t, []string{"At nine.", "At five, and at noon on Sundays."}, s.posted())
	}, patience, checkEvery)

	b.do(chromedp.Navigate(s.Owner + "/history?state=unknown"))
	b.tap(".resolve summary")
	b.await("It is not there")
	b.tap(".resolve [value=failed]")
	require.Eventually(t, func() bool { return s.item(lost, 0).State == ledgerfile.Failed }, patience, checkEvery)
}

// visit waits for a screen that shows words, and checks its width.
func (b tab) visit(name, words string) {
	b.t.Helper()
	b.await(words)
	b.fitsItsWidth(name)
	if *screenshots != "" {
		b.photograph(name)
	}
}

func (b tab) look(width, height int64, scale float64, scheme string) {
	b.do(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(scale), chromedp.EmulateTouch))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b.t, err)
}

// photograph makes the window as tall as the screen, so that the bars are at its ends.
func (b tab) photograph(name string) {
	for _, width := range []int64{1200, phoneWidth} {
		b.look(width, phoneHeight, 1, "light")
		height := evaluate[int64](b, "document.documentElement.scrollHeight")
		for _, scheme := range []string{"dark", "light"} {
			b.look(width, height, 1, scheme)
			b.save(fmt.Sprintf("%s-%d-%s.png", name, width, scheme))
		}
	}
	b.look(phoneWidth, phoneHeight, 1, "light")
}

func (b tab) save(name string) {
	evaluate[bool](b, `document.querySelectorAll(".button").forEach(el => el.getAnimations().forEach(a => a.finish())), true`)
	png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	require.NoError(b.t, err)
	require.NoError(b.t, os.MkdirAll(*screenshots, 0o755))
	require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name), png, 0o644))
}

func TestAReviewerOfTwoAccountsOnAPhone(t *testing.T) {
	o := newOffice(t)
	b := openTab(t)
	shop, cafe := o.add("shop", approveAll), o.add("cafe", approveAll)
	o.serve()
	shop.draft("Tea at nine.")
	cafe.draft("Coffee at nine.")

	evaluate[string](b, `location.href = "`+o.Owner+o.invite("Ann")+`"`)
	b.visit("link", "recorded as by Ann")
	b.tap(".primary")
	b.visit("accounts", "2 drafts waiting")
	b.tap("#accounts a:nth-child(2)")
	b.await("1 draft waiting")
	b.tap("#pause button")
	b.visit("one-account", shop.handle+" is paused")
	b.tap(".draft .primary")
	b.await("Unpause and send 1")
	b.tap("#banners button")
	shop.awaitStored("Tea at nine.")
	cafe.awaitStored()
}
