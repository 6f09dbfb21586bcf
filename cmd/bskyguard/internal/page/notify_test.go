package page_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Package notify tests what is told and when. This is the way from the variable to a webhook.
func TestAWebhookHearsOfADraftWhileAnotherHangs(t *testing.T) {
	heard, release := make(chan string, 10), make(chan struct{})
	hooks := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hangs" {
			<-release
			return
		}
		body, _ := io.ReadAll(r.Body)
		heard <- string(body)
	}))
	t.Cleanup(hooks.Close)
	defer close(release)
	s := prepareShop(t)
	s.machine.env["NOTIFY"] = strings.ReplaceAll("@/hangs \r\n@/works", "@", "generic+"+hooks.URL)
	s.draft(batchctx.Post("Hello."))
	s.start("--owner-url", "https://Guard.test/")
	assert.Equal(t, "shop.test: A draft post waits for your approval. https://guard.test/", <-heard)
	s.get("/").press("Approve")
	s.awaitPosted("Hello.")
}

// listen has the machine's next server notify a webhook, and returns what that hears.
func listen(t *testing.T, m machine) <-chan string {
	heard := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		heard <- string(body)
	}))
	t.Cleanup(hook.Close)
	m.env["NOTIFY"] = "generic+" + hook.URL
	return heard
}

func awaitNews(t *testing.T, heard <-chan string, words string) {
	t.Helper()
	for {
		select {
		case message := <-heard:
			if strings.Contains(message, words) {
				return
			}
		case <-time.After(patience):
			t.Fatalf("no notification said %q", words)
		}
	}
}
