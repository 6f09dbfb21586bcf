package mockpds_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

var seed = flag.Uint64("seed", 1, "seed of TestDifferentialRandom")

// reference returns the URL of a reference PDS that has its rate limits on or off.
func reference(t *testing.T, rateLimits bool) string {
	t.Helper()
	url, prefix := os.Getenv("REFERENCE_PDS_HOME"), ""
	if rateLimits {
		prefix = "RATE_LIMITS=1 "
	}
	if url == "" || rateLimits != (os.Getenv("RATE_LIMITS") == "1") {
		t.Skipf("needs the reference PDS: %sscripts/referencenet/run go test ./mockpds -run Differential", prefix)
	}
	return url
}

// sendToAll requires the same answer from every peer, and returns it.
func sendToAll(t *testing.T, peers []*peer, r request) answer {
	t.Helper()
	want := peers[0].send(t, r)
	for _, p := range peers[1:] {
		require.Equal(t, want, p.send(t, r), "%s %s %.400s", r.verb, r.path, r.body)
	}
	return want
}

// drain requires that every peer stores the same records, and deletes them.
func drain(t *testing.T, peers []*peer) {
	t.Helper()
	var stored []string
	for _, p := range peers {
		var pages strings.Builder
		for _, collection := range []string{posts, likes, reposts, follows, blocks, profiles, threadGates, postGates, notes} {
			for {
				body := p.send(t, list(collection, "&limit=100")).Body
				if len(p.listed) == 0 {
					break
				}
				pages.WriteString(body)
				var deletes []string
				for _, uri := range p.listed {
					deletes = append(deletes, op("delete", collection, path.Base(uri), ""))
				}
				require.Equal(t, ok, p.send(t, apply(deletes...)).Outcome)
			}
		}
		stored = append(stored, pages.String())
	}
	for _, got := range stored[1:] {
		assert.Equal(t, stored[0], got, "stored records")
	}
}

func runCases(t *testing.T, peers []*peer) {
	for round, c := range wireCases() {
		t.Run(c.name, func(t *testing.T) {
			defer drain(t, peers)
			for _, p := range peers {
				p.useKeys(round)
			}
			last := len(c.steps) - 1
			for _, r := range c.steps[:last] {
				require.Equal(t, ok, sendToAll(t, peers, r).Outcome)
			}
			assert.Equal(t, c.want, sendToAll(t, peers, c.steps[last]).Outcome)
		})
	}
}

// TestCases holds the mock to the outcomes that TestDifferentialCases confirms.
func TestCases(t *testing.T) {
	runCases(t, signUp(t, mockpds.New(t).URL()))
}

func TestDifferentialCases(t *testing.T) {
	runCases(t, signUp(t, reference(t, false), mockpds.New(t).URL()))
	t.Logf("%d cases", len(wireCases()))
}

func TestDifferentialRandom(t *testing.T) {
	const rounds, steps = 20, 50
	peers := signUp(t, reference(t, false), mockpds.New(t).URL())
	g := generator{Rand: rand.New(rand.NewPCG(*seed, 0))}
	outcomes := map[string]int{}
	for round := range rounds {
		for _, p := range peers {
			p.useKeys(round)
			p.vars["CID"] = someCID
		}
		sendToAll(t, peers, create(notes, "first", hello))
		for range steps {
			outcomes[sendToAll(t, peers, g.request()).Outcome]++
		}
		drain(t, peers)
	}
	t.Logf("seed %d, %d requests: %v", *seed, rounds*steps, outcomes)
}

// generator makes requests that often meet at one key or subject.
type generator struct {
	*rand.Rand
	serial int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// record never repeats itself: the reference can lose a record whose bytes
// move from one key to another within a commit.
func (g *generator) record(collection string) string {
	g.serial++
	tail := fmt.Sprintf(`,"serial":%d,%s}`, g.serial, created)
	switch {
	case g.IntN(12) == 0:
		return `{"subject":1` + tail
	case collection == likes:
		return `{"subject":` + strings.Replace(someRef, "2z2a", g.pick("2z2a", "2z2b"), 1) + tail
	case collection == follows:
		return `{"subject":"did:web:` + g.pick("agent", "reader") + `.test"` + tail
	default:
		return `{"text":"` + strings.Repeat(g.pick("a", "é", "あ", "🇯🇵", "क्षि", `\r\n`, "👩‍👩‍👧"), g.IntN(330)) + `"` + tail
	}
}

func (g *generator) target() (collection, rkey string) {
	return g.pick(posts, posts, likes, follows, notes), g.pick("$K1", "$K2", "$K3", "$K4")
}

func (g *generator) request() request {
	collection, rkey := g.target()
	option := g.pick(`"a":0`, `"a":0`, `"a":0`, `"validate":false`, `"validate":true`,
		`"swapRecord":null`, `"swapRecord":"$CID"`, `"swapCommit":"$COMMIT"`, `"swapCommit":"`+someCID+`"`)
	switch g.IntN(8) {
	case 0, 1:
		return create(collection, g.pick(rkey, rkey, ""), g.record(collection), option)
	case 2, 3:
		return put(collection, rkey, g.record(collection), option)
	case 4:
		return remove(collection, rkey, option)
	case 5:
		var ops []string
		for range 1 + g.IntN(3) {
			collection, rkey := g.target()
			ops = append(ops, op(g.pick("create", "create", "update", "delete"), collection, rkey, g.record(collection)))
		}
		return apply(ops...)
	case 6:
		return get(collection, rkey+g.pick("", "&cid=$CID"))
	default:
		return list(collection, "&limit="+g.pick("1", "2", "50")+g.pick("", "&reverse=true")+g.pick("", "&cursor="+rkey))
	}
}

func TestDifferentialRateLimits(t *testing.T) {
	peers := signUp(t, reference(t, true), mockpds.New(t, mockpds.WithRateLimits()).URL())
	rejected := apply(slices.Repeat([]string{op("create", posts, "", `{}`)}, 200)...)
	requests := slices.Concat(
		[]request{get(notes, "a"), create(notes, "a", hello), upload("text/plain", "a"), procedure("repo.createRecord", "{}")},
		slices.Repeat([]request{rejected}, 5),
		[]request{put(notes, "a", `{}`), remove(notes, "a"), create(notes, "a", hello), apply()},
		slices.Repeat([]request{rejected}, 4),
		[]request{create(notes, "b", hello), get(notes, "b")},
		slices.Repeat([]request{login("gone.test", "wrong")}, 31),
		[]request{login("$HANDLE", "$PASSWORD")},
	)
	limited := 0
	for _, r := range requests {
		if sendToAll(t, peers, r).Outcome == "429 RateLimitExceeded" {
			limited++
		}
	}
	assert.Equal(t, 3, limited)
	t.Logf("%d requests", len(requests))
}
