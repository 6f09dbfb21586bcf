package guardedxrpc_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const rawDate = `"createdAt":"2026-01-02T03:04:05Z"`

// raw posts body as it is, through a guard with AutoSeal.
func (s scene) raw(urlPath, body string, change func(*http.Request)) error {
	req, err := http.NewRequestWithContext(s.ctx, http.MethodPost, s.agent.Host+urlPath, strings.NewReader(body))
	require.NoError(s, err)
	req.Header.Set("Authorization", "Bearer "+s.agent.Auth.AccessJwt)
	req.Header.Set("Content-Type", "application/json")
	if change != nil {
		change(req)
	}
	guard := guardedxrpc.NewTransport(nil, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(s.ledger))
	resp, err := (&http.Client{Transport: guard}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP %d: %s", resp.StatusCode, answer)
	}
	return nil
}

// Each request would put a reply in front of a known bot, or an overlong post
// on the platform, if the guard read it otherwise than the PDS does.
func TestRequestThatThePDSReadsDifferentlyDoesNotGetThrough(t *testing.T) {
	scenario(t, func(s scene) {
		bait := s.says(s.reader, "Great post!")
		require.NoError(s, s.ledger.MarkBot(s.ctx, s.reader.DID(), "a bot"))
		ref := fmt.Sprintf(`{"uri":%q,"cid":%q}`, bait.Uri, bait.Cid)
		toBot := `"reply":{"root":` + ref + `,"parent":` + ref + `}`
		body := func(fields, more string) string {
			return `{"repo":"` + s.agent.Auth.Handle + `","collection":"` + posts + `","record":{` + rawDate + `,` + fields + `}` + more + `}`
		}
		bad, good, plainPath := body(`"text":"Hi",`+toBot, ""), body(`"text":"Hi"`, ""), "/xrpc/"+createRecord
		header := func(name, value string) func(*http.Request) {
			return func(r *http.Request) { r.Header[name] = []string{value} }
		}
		var zipped bytes.Buffer
		z := gzip.NewWriter(&zipped)
		_, _ = z.Write([]byte(bad))
		require.NoError(s, z.Close())

		for name, tc := range map[string]struct {
			path, body string
			change     func(*http.Request)
			want       string
		}{
			"no $type, repo as a handle": {plainPath, bad, nil, "known bot"},
			"upper-case prefix":          {"/XRPC/" + createRecord, bad, nil, "known bot"},
			"lower-case method":          {strings.ToLower(plainPath), bad, nil, "known bot"},
			"trailing slash":             {plainPath + "/", bad, nil, "known bot"},
			"doubled slash":              {"/" + plainPath, good, nil, ""},
			"escaped method":             {"/xrpc/com.atproto.repo.create%52ecord", good, nil, "cannot check the procedure"},
			"escaped prefix":             {"/%78rpc/" + createRecord, good, nil, "escapes /xrpc/"},
			"dot segments":               {"/xrpc/com.atproto.server.createSession/../" + createRecord, good, nil, "cannot check the procedure"},
			"opaque URL":                 {"", good, func(r *http.Request) { r.URL.Opaque = plainPath }, "opaque"},
			"PUT":                        {plainPath, good, func(r *http.Request) { r.Method = http.MethodPut }, "takes POST"},
			"duplicate key":              {plainPath, body(`"text":"Hi","text":"Ho"`, ""), nil, "duplicate"},
			"duplicate escaped key":      {plainPath, body(`"text":"Hi","\u0074ext":"Ho"`, ""), nil, "duplicate"},
			"duplicate record":           {plainPath, body(`"text":"Hi"`, `,"record":{`+toBot+`}`), nil, "duplicate"},
			"keys in two cases":          {plainPath, body(`"text":"Hi","Text":"Ho"`, ""), nil, "differ only in case"},
			"Record beside record":       {plainPath, body(`"text":"Hi"`, `,"Record":{}`), nil, "unknown"},
			"__proto__":                  {plainPath, body(`"text":"Hi","__proto__":{`+toBot+`}`, ""), nil, "__proto__"},
			"a second value":             {plainPath, good + bad, nil, "cannot be checked"},
			"invalid UTF-8":              {plainPath, body("\"text\":\"\xff\"", ""), nil, "UTF-8"},
			"gzip":                       {plainPath, zipped.String(), header("Content-Encoding", "gzip"), "Content-Encoding"},
			"gzip in lower case":         {plainPath, good, header("content-encoding", "gzip"), "Content-Encoding"},
			"UTF-16":                     {plainPath, good, header("Content-Type", "application/json; charset=utf-16le"), "in UTF-8"},
			"UTF-7":                      {plainPath, good, header("Content-Type", "application/json; charset=UTF-7"), "in UTF-8"},
			"wrong $type":                {plainPath, body(`"text":"Hi","$type":"`+likes+`"`, ""), nil, "$type"},
			"validate false":             {plainPath, body(`"text":"`+prose(301)+`"`, `,"validate":false`), nil, "301 graphemes"},
			"too large":                  {plainPath, body(`"text":"Hi","pad":"`+strings.Repeat("x", 2<<20)+`"`, ""), nil, "limit of 2097152 bytes"},
			"too deep":                   {plainPath, body(`"text":"Hi","pad":`+strings.Repeat("[", 2001)+strings.Repeat("]", 2001), ""), nil, "limit of 2000"},
			"too many": {"/xrpc/" + applyWrites, `{"repo":"` + s.agent.Auth.Did + `","writes":[` +
				strings.Join(slices.Repeat([]string{`{"$type":"` + applyWrites + `#delete","collection":"` + posts + `","rkey":"a"}`}, 201), ",") + `]}`, nil, "limit is 200"},
		} {
			err := s.raw(tc.path, tc.body, tc.change)
			require.ErrorContains(s, err, tc.want, name)
			if tc.want != "" {
				require.ErrorIs(s, err, guardedxrpc.ErrRefused, name)
			}
			require.Empty(s, s.posts(), name)
		}

		require.NoError(s, s.raw("/XRPC/"+createRecord+"/", body(`"text":"Sound"`, ""), header("Content-Type", "Application/JSON; charset=UTF-8")))
		require.Len(s, s.posts(), 1)
	})
}

func TestRequestIsNotRedirected(t *testing.T) {
	w := newWorld(t)
	redirector := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		to := w.pds.URL() + r.URL.RequestURI()
		if r.Method == http.MethodPost {
			to = w.pds.URL() + "/xrpc/" + createRecord
		}
		http.Redirect(rw, r, to, http.StatusTemporaryRedirect)
	}))
	defer redirector.Close()
	body := `{"repo":"agent.test","collection":"` + posts + `","record":{"text":"Hi",` + rawDate + `}}`
	for _, base := range []*http.Client{nil, {}, util.RobustHTTPClient()} {
		c := w.agent.Client()
		c.Host, c.Client = redirector.URL, base
		guardedxrpc.Wrap(c, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory()))
		require.ErrorContains(t, c.Do(w.ctx, http.MethodPost, "application/json", createRecord, nil, strings.NewReader(body), nil), "not redirected")
		require.ErrorContains(t, c.Do(w.ctx, http.MethodPost, "application/json", "com.atproto.repo.uploadBlob", nil, strings.NewReader(body), nil), "is not followed")
	}
	require.Zero(t, w.count(createRecord))
}

// What reaches the server is what the guard was shown, by the account of another
// JSON reader.
func FuzzRequestForwardsWhatWasChecked(f *testing.F) {
	routes := []string{createRecord, putRecord, deleteRecord, applyWrites, sendMessage, sendMessages}
	const repo, record = `"repo":"did:plc:agent",`, `{"text":"a\u00e9","facets":[{"index":{"byteStart":0,"byteEnd":1},"features":[]}],"n":1e2}`
	for route, body := range []string{
		`{` + repo + `"collection":"` + posts + `","record":` + record + `}`,
		`{` + repo + `"collection":"com.example.note","rkey":"self","swapRecord":null,"record":{"a":1,"A":[{}]}}`,
		`{` + repo + `"collection":"` + posts + `","rkey":"3kaaaaaaaaaa2"}`,
		`{` + repo + `"validate":false,"writes":[{"$type":"` + applyWrites + `#create","collection":"` + posts + `","value":` + record + `}]}`,
		`{"convoId":"c","message":` + record + `}`,
		`{"items":[{"convoId":"c","message":{"text":"a"}},{"convoId":"d","message":{"text":"b"}}]}`,
	} {
		f.Add(uint8(route), body)
		f.Add(uint8(route), strings.Replace(body, `"text"`, `"Text":"b","text"`, 1))
	}
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		var checked []batchctx.Write
		var forwarded [][]byte
		opts := []guardedxrpc.Option{guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(ledgerfile.Memory()), guardedxrpc.WithRetries(0, 0),
			guardedxrpc.WithGuard(stubGuard{"witness", func(writes []batchctx.Write) (r batchctx.Result) { checked = writes; return r }})}
		for _, name := range []string{"well-formed", "known bot", "repost", "loop"} {
			opts = append(opts, guardedxrpc.WithoutGuard(name, "so that more gets through"))
		}
		guard := guardedxrpc.NewTransport(transportFunc(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPost {
				sent, err := io.ReadAll(r.Body)
				require.NoError(t, err)
				forwarded = append(forwarded, sent)
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"did":"did:plc:agent"}`))}, nil
		}), opts...)
		resp, err := guard.RoundTrip(&http.Request{
			Method: http.MethodPost, URL: &url.URL{Scheme: "http", Host: "pds.invalid", Path: "/xrpc/" + routes[int(route)%len(routes)]},
			Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body)),
		})
		if err != nil {
			require.Empty(t, forwarded, "%v", err)
			return
		}
		require.NoError(t, resp.Body.Close())
		if len(checked) == 0 {
			require.Empty(t, forwarded)
			return
		}

		type operation struct {
			Collection, RKey, ConvoID string
			Record, Value, Message    json.RawMessage
		}
		var got struct {
			operation
			Writes, Items []operation
		}
		require.Len(t, forwarded, 1)
		require.NoError(t, json.Unmarshal(forwarded[0], &got))
		ops := slices.Concat(got.Writes, got.Items)
		if len(ops) == 0 {
			ops = []operation{got.operation}
		}
		require.Len(t, ops, len(checked))
		for i, op := range ops {
			w, sent := checked[i], slices.Concat(op.Record, op.Value, op.Message)
			require.Equal(t, []string{w.Collection, w.URI.RecordKey().String(), w.Convo}, []string{op.Collection, op.RKey, op.ConvoID})
			require.Equal(t, string(w.Record), string(sent))
			if w.Kind == batchctx.KindPost || w.Kind == batchctx.KindReply || w.Kind == batchctx.KindMessage {
				var exact map[string]any
				require.NoError(t, json.Unmarshal(sent, &exact))
				text, _ := exact["text"].(string)
				require.Equal(t, text, w.Text)
				require.Equal(t, exact["reply"] != nil && w.Kind != batchctx.KindMessage, w.Kind == batchctx.KindReply)
			}
		}
	})
}

func TestARequestWithNoOperationsWritesNothing(t *testing.T) {
	w := newWorld(t)
	for _, opts := range [][]guardedxrpc.Option{{guardedxrpc.AutoSeal()}, {guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval()}} {
		for method, body := range map[string]string{applyWrites: `{"repo":"agent.test","writes":[]}`, sendMessages: `{"items":[]}`} {
			var out map[string][]json.RawMessage
			require.NoError(t, w.client(opts...).Do(w.ctx, http.MethodPost, "application/json", method, nil, strings.NewReader(body), &out))
			require.Len(t, out, 1, "an empty list of results")
		}
	}
	require.Zero(t, w.count(applyWrites)+w.count(sendMessages))
	waiting, err := w.ledger.Pending(w.ctx)
	require.NoError(t, err)
	require.Empty(t, waiting)
}
