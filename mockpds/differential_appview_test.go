package mockpds_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A network is a mock or the reference, with the same story told on each. Its
// variables hold each account's DID, and each record's URI and strong reference.
type network struct {
	peer
	t        *testing.T
	hosts    testbed.Hosts
	accounts map[string]*testbed.Account
	names    map[string]string // the variable for each DID and URI
}

func newNetwork(t *testing.T, hosts testbed.Hosts) *network {
	n := &network{peer: peer{vars: map[string]string{}}, t: t, hosts: hosts, accounts: map[string]*testbed.Account{}, names: map[string]string{}}
	for name, host := range map[string]string{"AGENT": hosts.Home, "FAN": hosts.Home, "OWNER": hosts.Away, "BLOCKER": hosts.Away, "BOT": hosts.Away, "LISTER": hosts.Away} {
		a, err := testbed.SignUp(t.Context(), host, "user")
		require.NoError(t, err)
		n.accounts[name], n.vars[name], n.vars[name+"HANDLE"], n.names[a.Auth.Did] = a, a.Auth.Did, a.Auth.Handle, name
		n.names[a.Auth.Handle] = name + "HANDLE"
	}
	return n
}

func (n *network) call(who, method, input string, out any) {
	require.NoError(n.t, n.accounts[who].Client().Do(n.t.Context(), xrpc.Procedure, "application/json", method, nil, strings.NewReader(n.expand(input)), out))
}

func (n *network) store(who, name, collection, rkey, fields string) {
	if rkey != "" {
		rkey = `"rkey":"` + rkey + `",`
	}
	var out atproto.RepoStrongRef
	n.call(who, createRecord, fmt.Sprintf(`{"repo":"$%s","collection":%q,%s"record":{%s,%s}}`, who, collection, rkey, created, fields), &out)
	n.vars[name], n.vars[name+"REF"], n.names[out.Uri] = out.Uri, fmt.Sprintf(`{"uri":%q,"cid":%q}`, out.Uri, out.Cid), name
}

// post makes the text unlike that of any earlier run, because the AppView counts quotes by CID.
func (n *network) post(who, name string, fields ...string) {
	n.store(who, name, posts, "", strings.Join(append(fields, `"text":"`+name+` by $`+who+`"`), ","))
}

func (n *network) reply(who, name, root, parent string) {
	n.post(who, name, `"reply":{"root":$`+root+`REF,"parent":$`+parent+`REF}`)
}

func (n *network) quote(who, name, quoted string) {
	n.post(who, name, `"embed":{"$type":"app.bsky.embed.record","record":$`+quoted+`REF}`)
}

func (n *network) gate(collection, post, fields string) {
	n.store("OWNER", post+"GATE", collection, path.Base(n.vars[post]), `"post":"$`+post+`",`+fields)
}

func (n *network) indexed() { require.NoError(n.t, n.hosts.Indexed(n.t.Context())) }

var gatedPosts = []string{"NOBODY", "MENTIONED", "FOLLOWERS", "FOLLOWING", "LISTED", "LATE", "OPEN"}

// tell writes the story. It waits for the index wherever the order matters.
func (n *network) tell() {
	const botLabel = `"labels":{"$type":"com.atproto.label.defs#selfLabels","values":[{"val":"bot"}]}`
	rule := func(name string) string { return `"allow":[{"$type":"app.bsky.feed.threadgate#` + name + `}]` }
	n.store("BOT", "BOTPROFILE", profiles, "self", botLabel)
	n.post("BOT", "BEEP", botLabel)
	n.store("FAN", "FANFOLLOWS", follows, "", `"subject":"$OWNER"`)
	n.store("OWNER", "OWNERFOLLOWS", follows, "", `"subject":"$AGENT"`)
	n.store("AGENT", "AGENTFOLLOWS", follows, "", `"subject":"$BLOCKER"`)
	n.store("OWNER", "FRIENDS", "app.bsky.graph.list", "", `"name":"Friends","purpose":"app.bsky.graph.defs#curatelist"`)
	n.store("OWNER", "FRIEND", "app.bsky.graph.listitem", "", `"list":"$FRIENDS","subject":"$FAN"`)
	n.store("LISTER", "FOES", "app.bsky.graph.list", "", `"name":"Foes","purpose":"app.bsky.graph.defs#modlist"`)
	n.store("LISTER", "FOE", "app.bsky.graph.listitem", "", `"list":"$FOES","subject":"$AGENT"`)
	n.store("LISTER", "FOESBLOCK", "app.bsky.graph.listblock", "", `"subject":"$FOES"`)
	n.post("LISTER", "BYLISTER")
	n.post("BLOCKER", "BYBLOCKER")
	n.store("BLOCKER", "BLOCK", blocks, "", `"subject":"$AGENT"`)
	for _, name := range append([]string{"NOQUOTES", "DETACHES", "HIDES"}, gatedPosts...) {
		n.post("OWNER", name, `"facets":[{"index":{"byteStart":0,"byteEnd":1},"features":[{"$type":"app.bsky.richtext.facet#mention","did":"$AGENT"}]}]`)
	}
	n.gate(threadGates, "NOBODY", `"allow":[]`)
	n.gate(threadGates, "MENTIONED", rule(`mentionRule"`))
	n.gate(threadGates, "FOLLOWERS", rule(`followerRule"`))
	n.gate(threadGates, "FOLLOWING", rule(`followingRule"`))
	n.gate(threadGates, "LISTED", rule(`listRule","list":"$FRIENDS"`))
	n.gate(postGates, "NOQUOTES", `"embeddingRules":[{"$type":"app.bsky.feed.postgate#disableRule"}]`)
	n.store("OWNER", "WRONGKEY", threadGates, "", `"post":"$OPEN","allow":[]`)
	n.reply("OWNER", "CHILD", "NOBODY", "NOBODY")
	n.indexed()

	// The AppView indexes accounts side by side, and of two recounts of a post's replies
	// the older can be stored last. So one account answers at a time.
	for _, who := range []string{"AGENT", "FAN"} {
		for _, name := range gatedPosts {
			n.reply(who, who+"TO"+name, name, name)
		}
		n.indexed()
	}
	n.reply("AGENT", "TOBLOCKER", "BYBLOCKER", "BYBLOCKER")
	n.reply("BLOCKER", "BLOCKERTOOPEN", "OPEN", "OPEN")
	n.indexed()
	n.reply("BOT", "BOTTOOPEN", "OPEN", "OPEN")
	n.reply("FAN", "HIDDEN", "HIDES", "HIDES")
	n.post("FAN", "BYHANDLE", `"reply":{"root":$OPENREF,"parent":{"uri":"at://$OWNERHANDLE/`+posts+`/`+path.Base(n.vars["OPEN"])+`","cid":"`+someCID+`"}}`)
	for _, name := range []string{"NOQUOTES", "DETACHES", "OPEN", "BYBLOCKER"} {
		n.quote("AGENT", "QUOTES"+name, name)
	}
	n.store("AGENT", "LIKE", likes, "", `"subject":$OPENREF`)
	n.call("OWNER", "app.bsky.graph.muteActor", `{"actor":"$BOT"}`, nil)
	n.indexed()

	n.gate(threadGates, "LATE", `"allow":[]`)
	n.gate(threadGates, "HIDES", `"hiddenReplies":["$HIDDEN"]`)
	n.gate(postGates, "DETACHES", `"detachedEmbeddingUris":["$QUOTESDETACHES"]`)
	n.indexed()
	// The index's own wait does not cover mutes.
	require.Eventually(n.t, func() bool {
		_, body := n.ask("OWNER", "actor.getProfile?actor=$BOT")
		return strings.Contains(body, `"muted": true`)
	}, time.Minute, 100*time.Millisecond)
}

// ask returns the outcome of a query, and the compared part of its answer.
func (n *network) ask(who, question string) (outcome, body string) {
	a := n.accounts[who]
	req, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, a.Host+"/xrpc/app.bsky."+n.expand(question), nil)
	require.NoError(n.t, err)
	req.Header.Set("Authorization", "Bearer "+a.Auth.AccessJwt)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(n.t, err)
	defer resp.Body.Close()
	var out map[string]any
	require.NoError(n.t, json.NewDecoder(resp.Body).Decode(&out))
	if resp.StatusCode != http.StatusOK {
		return fmt.Sprint(resp.StatusCode, " ", out["error"]), ""
	}
	data, err := json.MarshalIndent(n.compared(out), "", " ")
	require.NoError(n.t, err)
	return ok, string(data)
}

var comparedFields = strings.Fields(`$type uri did actor author post posts profiles thread parent replies feed reply root
	relationships notifications reason reasonSubject isRead count embed record threadgate labels val src
	replyCount likeCount quoteCount notFound blocked detached
	viewer replyDisabled embeddingDisabled like muted following followedBy blocking blockedBy blockedByList`)

// compared keeps the fields that say who sees what, with names for DIDs and URIs.
func (n *network) compared(v any) any {
	switch v := v.(type) {
	case string:
		return cmp.Or(n.names[v], v)
	case []any:
		for i := range v {
			v[i] = n.compared(v[i])
		}
	case map[string]any:
		if v["cid"] != nil {
			// Beside a CID, "record" is what was written, and "$type" is optional.
			delete(v, "record")
			delete(v, "$type")
		}
		maps.DeleteFunc(v, func(name string, _ any) bool { return !slices.Contains(comparedFields, name) })
		for name := range v {
			v[name] = n.compared(v[name])
		}
		// Every record of the story has one createdAt, so these have no defined order.
		for _, name := range []string{"replies", "notifications", "feed"} {
			list, _ := v[name].([]any)
			slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		}
	}
	return v
}

// appViewQuestions returns each query, and the outcome that AGENT gets.
func appViewQuestions() map[string]string {
	questions := map[string]string{
		"feed.getPosts?uris=$OPEN&uris=$BYBLOCKER&uris=$BEEP&uris=$OPEN&uris=$BLOCK": ok,
		"feed.getPosts?uris=at://$OWNER/" + posts + "/3jzfcijpj2z2a":                 ok,
		"feed.getPosts?uris=at://$OWNERHANDLE/" + posts + "/3jzfcijpj2z2a":           "502 InternalServerError",
		"feed.getPosts?" + strings.Repeat("&uris=$OPEN", 25):                         ok,
		"feed.getPosts?" + strings.Repeat("&uris=$OPEN", 26):                         invalid,
		"feed.getPostThread?uri=at://$OWNER/" + posts + "/3jzfcijpj2z2a":             "400 NotFound",
		"feed.getAuthorFeed?actor=$BLOCKER":                                          "400 BlockedByActor",
		"feed.getAuthorFeed?actor=$AGENT":                                            ok,

		"actor.getProfiles?actors=$BOTHANDLE&actors=" + someDID + "&actors=$OWNER&actors=$BLOCKER&actors=$LISTER&actors=$AGENT": ok,
		"actor.getProfiles?" + strings.Repeat("&actors=$BOT", 25):                                                               ok,
		"actor.getProfiles?" + strings.Repeat("&actors=$BOT", 26):                                                               invalid,
		"actor.getProfile?actor=" + someDID:                                                                                     invalid,

		"graph.getRelationships?actor=$AGENTHANDLE&others=$OWNER&others=$BLOCKER&others=$LISTER&others=$AGENT": ok,
		"graph.getRelationships?actor=$BLOCKER&others=$AGENT&others=$BOTHANDLE&others=" + someDID:              ok,
		"graph.getRelationships?actor=gone.test&others=$AGENT":                                                 ok,
		"graph.getRelationships?actor=$AGENT" + strings.Repeat("&others=$BOT", 30):                             ok,
		"graph.getRelationships?actor=$AGENT" + strings.Repeat("&others=$BOT", 31):                             invalid,

		"notification.listNotifications": ok,
		"notification.getUnreadCount":    ok,
	}
	for _, name := range append(strings.Fields(`CHILD AGENTTONOBODY FANTOFOLLOWERS HIDES BYBLOCKER BYLISTER TOBLOCKER BLOCKERTOOPEN
		NOQUOTES QUOTESNOQUOTES QUOTESDETACHES QUOTESOPEN QUOTESBYBLOCKER`), gatedPosts...) {
		questions["feed.getPosts?uris=$"+name], questions["feed.getPostThread?uri=$"+name] = ok, ok
	}
	return questions
}

func TestDifferentialAppView(t *testing.T) {
	reference(t, false)
	url := mockpds.New(t).URL()
	appView, mock := newNetwork(t, testbed.NeedReference(t)), newNetwork(t, testbed.Hosts{Home: url, Away: url})
	appView.tell()
	mock.tell()

	viewers := []string{"AGENT", "FAN", "OWNER", "BLOCKER"}
	for question, outcome := range appViewQuestions() {
		for _, who := range viewers {
			wantOutcome, want := appView.ask(who, question)
			gotOutcome, got := mock.ask(who, question)
			assert.Equal(t, wantOutcome+"\n"+want, gotOutcome+"\n"+got, "%s asks %.100s", who, question)
			if who == "AGENT" {
				assert.Equal(t, outcome, wantOutcome, "%.100s", question)
			}
		}
	}
	t.Logf("%d queries", len(viewers)*len(appViewQuestions()))
}
