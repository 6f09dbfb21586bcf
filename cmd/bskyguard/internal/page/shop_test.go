package page_test

import (
	"cmp"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

const (
	ownerPassword = "the-owner-s-own-password"
	agentPassword = "the-agent-s-own-password"
)

// A shop is an account with a Go agent, whose ledger a page serves.
type shop struct {
	server
	machine         machine
	*visitor        // the owner, signed in
	pds             *mockpds.Server
	account, reader *mockpds.Account
	path            string
	ledger          *ledgerfile.Ledger
	agent           *guardedxrpc.Client
}

// prepareShop sets up all but the server.
func prepareShop(t *testing.T) *shop {
	m := newMachine(t, t.TempDir())
	pds, err := mockpds.Listen("")
	require.NoError(t, err)
	t.Cleanup(pds.Close)
	s := &shop{machine: m, visitor: newVisitor(t, ""), pds: pds, account: pds.Account("shop.test"), reader: pds.Account("reader.test")}
	s.path = filepath.Join(t.TempDir(), "ledger.jsonl")
	s.account.LabelBot()
	maps.Copy(m.env, map[string]string{
		"HOST": pds.URL(), "IDENTIFIER": s.account.Handle, "PASSWORD": s.account.Password,
		"OWNER_PASSWORD": ownerPassword, "LEDGER": s.path, "SESSIONS": t.TempDir(),
	})
	s.ledger, err = ledgerfile.Open(s.path)
	require.NoError(t, err)
	t.Cleanup(func() { s.ledger.Close() })
	s.agent = s.client(guardedxrpc.RequireApproval())
	return s
}

func newShop(t *testing.T) *shop { return prepareShop(t).start() }

func (s *shop) start(args ...string) *shop {
	s.server = s.machine.startServer(append([]string{"--owner-addr", ":0"}, args...)...)
	*s.visitor = *newVisitor(s.t, s.Owner).signIn() // Screens from before a restart go on working.
	return s
}

func (s *shop) client(opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return guardedxrpc.New(s.account.Client(), append(opts, guardedxrpc.WithLedger(s.ledger), guardedxrpc.WithRetries(0, 0))...)
}

// draft returns the ID of a batch that waits.
func (s *shop) draft(items ...batchctx.Item) string {
	r, err := s.agent.Send(s.t.Context(), items...)
	require.ErrorIs(s.t, err, guardedxrpc.ErrAwaitingApproval)
	return r.Batch
}

func (s *shop) reply(question, answer string) batchctx.Item {
	return batchctx.Reply(s.reader.Post("@shop.test "+question).URI, answer)
}

// posted returns the texts that the PDS has stored for the shop.
func (s *shop) posted() (texts []string) {
	for _, r := range s.account.Posts() {
		texts = append(texts, r.Text())
	}
	return texts
}

func (s *shop) item(batch string, i int) ledgerfile.ReceiptItem {
	r, err := s.ledger.Receipt(s.t.Context(), batch)
	require.NoError(s.t, err)
	return r.Items[i]
}

// A visitor is a browser without JavaScript.
type visitor struct {
	t       testing.TB
	base    string
	browser *http.Client
}

func newVisitor(t testing.TB, base string) *visitor {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := newClient()
	browser.Jar = jar
	return &visitor{t, base, browser}
}

func (v *visitor) signIn() *visitor {
	require.Contains(v.t, v.get("/").press("Sign in", "password", ownerPassword).text, "Inbox")
	return v
}

// A screen is the answer to a request, after any redirects.
type screen struct {
	*visitor
	status     int
	header     http.Header
	address    string
	html, text string
	root       *html.Node
}

// request takes the names and values of headers in turn.
func (v *visitor) request(method, path string, form url.Values, headers ...string) screen {
	r, err := http.NewRequestWithContext(v.t.Context(), method, v.base+path, strings.NewReader(form.Encode()))
	require.NoError(v.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	answer, err := v.browser.Do(r)
	require.NoError(v.t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	require.NoError(v.t, err)
	root, err := html.Parse(strings.NewReader(string(body)))
	require.NoError(v.t, err)
	return screen{v, answer.StatusCode, answer.Header, answer.Request.URL.RequestURI(), string(body), textOf(root), root}
}

func (v *visitor) get(path string, headers ...string) screen {
	return v.request(http.MethodGet, path, nil, headers...)
}

func textOf(n *html.Node) (text string) {
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			text += d.Data
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

// find returns the first element of a kind whose text begins with label.
func (s screen) find(element, label string) *html.Node {
	for n := range s.root.Descendants() {
		if n.Type == html.ElementNode && n.Data == element && strings.HasPrefix(textOf(n), label) {
			return n
		}
	}
	require.Failf(s.t, "not on the screen", "no %s %q in: %s", element, label, s.text)
	return nil
}

func (s screen) follow(label string) screen {
	base, err := url.Parse(s.address)
	require.NoError(s.t, err)
	to, err := base.Parse(attribute(s.find("a", label), "href"))
	require.NoError(s.t, err)
	return s.get(to.RequestURI())
}

// press submits the form of a button, with the names and values of what is typed.
func (s screen) press(label string, typed ...string) screen {
	button := s.find("button", label)
	form, values := button, url.Values{}
	for form.Data != "form" {
		form = form.Parent
	}
	for n := range form.Descendants() {
		if name := attribute(n, "name"); name != "" && (n.Data == "input" && isSubmitted(n) || n == button) {
			values.Add(name, attribute(n, "value"))
		} else if n.Data == "textarea" {
			values.Add(name, textOf(n))
		}
	}
	for n := range s.root.Descendants() {
		if id := attribute(n, "form"); id != "" && id == attribute(form, "id") && isSubmitted(n) {
			values.Add(attribute(n, "name"), attribute(n, "value"))
		}
	}
	for i := 0; i < len(typed); i += 2 {
		require.Contains(s.t, s.html, `name="`+typed[i]+`"`)
		values.Set(typed[i], typed[i+1])
	}
	if attribute(form, "method") == "" {
		return s.get(attribute(form, "action") + "?" + values.Encode())
	}
	return s.request(http.MethodPost, cmp.Or(attribute(button, "formaction"), attribute(form, "action")), values)
}

func isSubmitted(input *html.Node) bool {
	kind := attribute(input, "type")
	return kind != "checkbox" && kind != "radio" || slices.ContainsFunc(input.Attr, func(a html.Attribute) bool { return a.Key == "checked" })
}

// card returns the part of the screen that is the first draft or row with words in it.
func (s screen) card(words string) screen {
	for n := range s.root.Descendants() {
		if strings.HasPrefix(attribute(n, "id"), "d-") && strings.Contains(textOf(n), words) {
			s.root, s.text = n, textOf(n)
			return s
		}
	}
	require.Failf(s.t, "not on the screen", "no draft with %q in: %s", words, s.text)
	return s
}

// await fetches path until it shows words.
func (v *visitor) await(path, words string) (s screen) {
	require.EventuallyWithT(v.t, func(t *assert.CollectT) {
		s = v.get(path)
		assert.Contains(t, s.text, words)
	}, patience, checkEvery)
	return s
}
