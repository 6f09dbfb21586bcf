package mockpds_test

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/require"
)

// request is raw HTTP, in which each $NAME is a variable of the peer that sends it.
type request struct {
	verb, path, body string
	header           map[string]string // "" removes a default
	encode           func(body string) string
}

func query(method, params string) request {
	return request{verb: http.MethodGet, path: "/xrpc/com.atproto." + method + "?" + params}
}

func procedure(method, body string) request {
	return request{verb: http.MethodPost, path: "/xrpc/com.atproto." + method, body: body}
}

func (r request) with(name, value string) request {
	r.header = map[string]string{name: value}
	return r
}

func (r request) as(token string) request { return r.with("Authorization", "Bearer "+token) }

func (r request) at(path string) request {
	r.path = path
	return r
}

func (r request) encoded(encode func(string) string) request {
	r.encode = encode
	return r
}

// answer is a response without what must differ between two servers.
type answer struct {
	Outcome string // "200", or the status and the error name
	Body    string
	Limits  string
}

// peer is a PDS, mock or real, with a logged-in account and a second account.
type peer struct {
	url    string
	vars   map[string]string
	listed []string                                    // the URIs in the last answer
	do     func(*http.Request) (*http.Response, error) // nil sends the request as it is
}

// signUp makes the same two accounts on each server.
func signUp(t *testing.T, urls ...string) []*peer {
	t.Helper()
	// In hex, since random letters could spell a word that the reference forbids.
	name, password := fmt.Sprintf("%x", rand.Text()[:6]), rand.Text()
	var peers []*peer
	for _, url := range urls {
		p := &peer{url: url, vars: map[string]string{"HANDLE": "a" + name + ".test", "NAME": name, "PASSWORD": password}}
		for _, who := range []string{"b", "a"} {
			p.vars["OTHER"] = p.vars["DID"]
			got := p.send(t, procedure("server.createAccount",
				fmt.Sprintf(`{"handle":"%[1]s$NAME.test","email":"%[1]s$NAME@agent.test","password":"$PASSWORD"}`, who)).with("Authorization", ""))
			require.Equal(t, "200", got.Outcome)
		}
		peers = append(peers, p)
	}
	return peers
}

// useKeys sets $K1 to $K9 to ascending TIDs that no other round uses.
func (p *peer) useKeys(round int) {
	for i := 1; i <= 9; i++ {
		p.vars["K"+strconv.Itoa(i)] = syntax.NewTID(1_680_000_000_000_000+int64(round*10+i), 0).String()
	}
}

var (
	variable     = regexp.MustCompile(`\$[A-Z][A-Z0-9]*`)
	generatedKey = regexp.MustCompile(`\b3[k-z][2-7a-z]{11}\b`) // later than those of useKeys
)

func (p *peer) expand(s string) string {
	return variable.ReplaceAllStringFunc(s, func(name string) string { return p.vars[name[1:]] })
}

func (p *peer) send(t *testing.T, r request) answer {
	t.Helper()
	body := p.expand(r.body)
	if r.encode != nil {
		body = r.encode(body)
	}
	req, err := http.NewRequestWithContext(t.Context(), r.verb, p.url+p.expand(r.path), strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Authorization", "Bearer "+p.vars["ACCESS"])
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	for name, value := range r.header {
		if req.Header.Set(name, p.expand(value)); value == "" {
			req.Header.Del(name)
		}
	}
	do := http.DefaultClient.Do
	if p.do != nil {
		do = p.do
	}
	resp, err := do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)

	got := answer{Outcome: strconv.Itoa(resp.StatusCode), Body: string(data)}
	if policy := resp.Header.Get("RateLimit-Policy"); policy != "" {
		got.Limits = fmt.Sprintf("%s of %s (%s), reset %t, retry %t", resp.Header.Get("RateLimit-Remaining"),
			resp.Header.Get("RateLimit-Limit"), policy, resp.Header.Get("RateLimit-Reset") != "", resp.Header.Get("Retry-After") != "")
	}
	var out map[string]any
	isJSON := json.Unmarshal(data, &out) == nil
	switch {
	case resp.StatusCode != http.StatusOK:
		name, _ := out["error"].(string)
		got.Outcome, got.Body = strings.TrimSpace(got.Outcome+" "+name), ""
	case isJSON:
		got.Body = p.absorb(t, out)
	default:
		got.Body = cmp.Or(resp.Header.Get("Content-Type"), "no type") + ": " + got.Body
	}
	return got
}

// absorb keeps an output's session and commit in variables, and returns the
// output with everything that is particular to this server replaced by a name.
func (p *peer) absorb(t *testing.T, out map[string]any) string {
	if access, ok := out["accessJwt"].(string); ok {
		p.vars["OLDREFRESH"] = p.vars["REFRESH"]
		p.vars["DID"], p.vars["ACCESS"], p.vars["REFRESH"] = out["did"].(string), access, out["refreshJwt"].(string)
		out["accessJwt"], out["refreshJwt"] = "$ACCESS", "$REFRESH"
	}
	if commit, ok := out["commit"].(map[string]any); ok {
		p.vars["COMMIT"], out["commit"] = commit["cid"].(string), "$COMMIT"
	}
	if cid, ok := out["cid"].(string); ok {
		p.vars["CID"] = cid
	}
	if blob, ok := out["blob"].(map[string]any); ok {
		p.vars["BLOB"] = blob["ref"].(map[string]any)["$link"].(string)
	}
	p.listed = nil
	records, _ := out["records"].([]any)
	for _, r := range records {
		p.listed = append(p.listed, r.(map[string]any)["uri"].(string))
	}
	delete(out, "didDoc")
	data, err := json.Marshal(out)
	require.NoError(t, err)
	text := strings.NewReplacer(p.vars["DID"], "$DID", cmp.Or(p.vars["OTHER"], "$OTHER"), "$OTHER").Replace(string(data))
	return generatedKey.ReplaceAllLiteralString(text, "$TID")
}
