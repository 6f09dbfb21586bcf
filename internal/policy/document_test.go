package policy

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
)

const sample = `approval = "addressed"
expiry = "24h"

[guards.length-spread]
floor = 280
ratio = 1.5

[guards.once-per-parent]
mode = "refuse"

[guards.opening]
mode = "observe"
reason = "on trial"
until = 2027-02-01

[guards.stock-opening]
phrases = ["well, well"]
`

var trialEnds = time.Date(2027, 2, 1, 0, 0, 0, 0, time.UTC)

func mustParse(t *testing.T, text string) *Policy {
	t.Helper()
	p, err := parse(text)
	require.NoError(t, err)
	return p
}

type ownGuard string

func (g ownGuard) Name() string { return string(g) }

func (ownGuard) Check([]batchctx.Write, batchctx.Facts) (r batchctx.Result) { return r }

func TestAPolicyIsReadBackFromJSONAndTOML(t *testing.T) {
	assert.Nil(t, Default().Record())

	p := mustParse(t, sample)
	assert.JSONEq(t, `{"approval": "addressed", "expiry": "24h", "guards": {
		"length-spread": {"floor": 280, "ratio": 1.5},
		"once-per-parent": {"mode": "refuse"},
		"opening": {"mode": "observe", "reason": "on trial", "until": "2027-02-01T00:00:00Z"},
		"stock-opening": {"phrases": ["well, well"]}}}`, string(p.Record()))

	restored, lacks, err := Restore(p.Record(), nil)
	require.NoError(t, err)
	assert.Empty(t, lacks)
	assert.Equal(t, p, restored)

	file, err := toml.Marshal(p.document())
	require.NoError(t, err)
	assert.Equal(t, p, mustParse(t, string(file)))
}

func TestWhateverGoAcceptsCanBeRestored(t *testing.T) {
	p := Default()
	require.NoError(t, p.Add(&guards.LengthSpread{Ratio: math.Inf(1)}, false))
	require.NoError(t, p.Add(guards.Loop{Max: math.MaxInt}, false))
	require.NoError(t, p.Add(guards.StockOpening{Phrases: []string{}}, false))
	require.NoError(t, p.Remove("closing", "not UTF-8: \xff"))
	restored, _, err := Restore(p.Record(), nil)
	require.NoError(t, err)
	assert.Len(t, restored.Weaker(), 3)
	assert.Equal(t, guards.StockOpening{Phrases: []string{}}, restored.find("stock opening").Guard)
}

func TestARecordNamesGoCode(t *testing.T) {
	p := Default()
	require.NoError(t, p.Add(ownGuard("no promises"), false))
	require.NoError(t, p.Add(&guards.Repost{Rule: func(batchctx.Fetched, batchctx.Facts) error { return nil }}, false))

	without, lacks, err := Restore(p.Record(), Default())
	require.NoError(t, err)
	assert.Equal(t, []string{"repost", "no promises"}, lacks)
	assert.Equal(t, p.Record(), without.Record())
	assert.Len(t, without.find("no promises").Check([]batchctx.Write{{}}, nil).Undecided, 1)

	with, lacks, err := Restore(p.Record(), p)
	require.NoError(t, err)
	assert.Empty(t, lacks)
	assert.NotNil(t, with.find("repost").Guard.(guards.Repost).Rule)
}

func TestAUsersGuardKeepsTheNameOfABuiltInOne(t *testing.T) {
	p := mustParse(t, "[guards.once-per-parent]\nmode = 'refuse'")
	require.NoError(t, p.Add(ownGuard("once per parent"), true))
	restored, _, err := Restore(p.Record(), p)
	require.NoError(t, err)
	for _, p := range []*Policy{p, restored} {
		assert.Equal(t, Observe, p.Mode("once per parent"))
		assert.Equal(t, Refuse, p.Mode("built-in once per parent"))
	}
	require.ErrorContains(t, p.Add(struct{ ownGuard }{"once per parent"}, false), "already a guard")

	replaced := Default()
	require.NoError(t, replaced.Remove("loop", "mine is stricter"))
	require.NoError(t, replaced.Add(ownGuard("loop"), false))
	restored, _, err = Restore(replaced.Record(), replaced)
	require.NoError(t, err)
	assert.Equal(t, []Mode{Refuse, Off}, []Mode{restored.Mode("loop"), restored.Mode("built-in loop")})
}

func TestPoliciesThatOnlyObserveWithNoReasonStillLoad(t *testing.T) {
	p := mustParse(t, "[guards.profile-loss]\nmode = 'observe'\n[guards.repeat]\nmode = 'observe'\n[guards.debris]\nuntil = 2027-02-01\n[guards.once-per-parent]\nmode = 'off'")
	restored, _, err := Restore(p.Record(), nil)
	require.NoError(t, err)
	for _, p := range []*Policy{p, restored} {
		for _, name := range []string{"profile loss", "repeat", "debris"} {
			assert.Equal(t, Observe, p.Mode(name), name)
		}
		assert.Len(t, p.Weaker(), 4)
	}
	require.NoError(t, Default().Add(guards.Debris{}, true))
	require.Error(t, Default().Add(guards.Secret{}, true))
}

func TestWeakerListsModesAndLoosenedThresholds(t *testing.T) {
	assert.Empty(t, Default().Weaker())
	p := mustParse(t, sample)
	floor := Weakness{Guard: "length spread", What: "has floor 280, not 150"}
	phrases := Weakness{Guard: "stock opening", What: "has phrases [well, well]"}
	assert.Equal(t, []Weakness{floor, {"opening", "only observes", "on trial", trialEnds}, phrases}, p.At(trialEnds.Add(-1)).Weaker())
	assert.Equal(t, []Weakness{floor, phrases}, p.At(trialEnds).Weaker())
	assert.Equal(t, map[string]string{"opening": "on trial"}, p.Removed())
}

func TestOptionsRefineAFile(t *testing.T) {
	p := mustParse(t, sample+"[guards.closing]\nmode = 'off'\nreason = 'a signature'")
	require.NoError(t, p.Add(guards.LengthSpread{Floor: 200}, false))
	require.NoError(t, p.Remove("closing", "the program agrees"))
	spread := p.find("length spread").Guard.(guards.LengthSpread)
	assert.Equal(t, 200, spread.Floor)
	assert.Equal(t, 1.5, spread.Ratio)
}

func TestAFaultInAFileHasItsLineAndTheNearestName(t *testing.T) {
	for text, want := range map[string]string{
		"# Mine.\napprovl = 'all'":                               `line 2: approvl: .* nearest is "approval"`,
		"\napproval = 'adressed'":                                `line 2: approval: .* nearest is "addressed"`,
		"\napproval = true":                                      `line 2: approval: .* all, addressed and none`,
		"\n\n[guards.lenght-spread]\nfloor = 1":                  `line 3: .* nearest is "length-spread"`,
		"\n[guard.loop]\nmax = 1":                                `line 2: guard: .* nearest is "guards"`,
		"\n[loop]\nmax = 1":                                      `line 2: .* under \[guards.loop\]`,
		"[guards.loop]\nmax = 1\n\nmod = 'off'":                  `line 4: guards.loop.mod: .* nearest is "mode"`,
		"[guards.loop]\nmode = 'refuses'":                        `line 2: .* nearest is "refuse"`,
		"[guards.loop]\nmax = 0":                                 `line 2: .* more than 0`,
		"[guards.loop]\nmax = 1.5":                               `line 2: .* whole number`,
		"[guards.loop]\nmode = 'off'":                            `line 2: .* needs a line reason`,
		"[guards.loop]\nreason = ' '\nMode = 'off'":              `line 3: .* needs a line reason`,
		"[guards.loop]\nuntil = 2027-02-01":                      `line 2: .* refuses already`,
		"[guards.near-cap]\nuntil = '01/02/2027'":                `line 2: .* such as 2027-02-01`,
		"[guards.length-spread]\nratio = 1":                      `line 2: .* not more than 1`,
		"[guards.length-spread]\nratio = nan":                    `line 2: .* more than 0`,
		"[guards]\n\nloop = {maximum = 3}":                       `line 3: .* nearest is "max"`,
		"[guards]\nloop = 'off'":                                 `line 2: .* must be a table`,
		"\n[[guards.loop]]\nmax = 1":                             `line 2: .* must be a table`,
		"[guards.near-cap]\n[guards.Near_Cap]":                   `line \d: .* keep one`,
		"[guards.loop]\nmax = 1\n[guards.loop]":                  `line 3: `,
		"\nexpiry = 24":                                          `line 2: expiry: .* "24h"`,
		"\nexpiry = 24h":                                         `line 2: .* goes in quotes`,
		"\napproval = “all”":                                     `line 2: .* straight quotes`,
		"\napproval =\u00a0'all'":                                `line 2: .* a no-break space \(U\+00A0\); type an ordinary space$`,
		"\napproval\u00a0= 'all'":                                `line 2: .* a no-break space`,
		"\n\u00a0\napproval = 'all'":                             `line 2: .* a no-break space`,
		"\napproval = 'all'\u200b":                               `line 2: .* invisible character \(U\+200B\)`,
		"":                                                       `it is empty`,
		" \n\t\n":                                                `it is empty`,
		"# approval = 'all'\n":                                   `only comments; for the defaults, write approval = "none"`,
		strings.Repeat("key = 1\n", 40_000):                      `over the limit of 5000 keys`,
		"a = [{" + strings.Repeat("k = 1, ", 40_000) + "z = 1}]": `over the limit of 5000 keys`,
		strings.Repeat("a.", 40_000) + "a = 1":                   `over the limit of 5000 keys`,
		"```toml\napproval = 'all'\n```":                         `line 1: .* remove the Markdown fence`,
		"[guards.loop]\napproval = 'all'":                        `line 2: .* at the top of the file`,
		"zebra = 1\napple = 2":                                   `line 1: zebra.*\nline 2: apple`,
		"code = []":                                              `line 1: code: there is no such key`,
		"expiry = " + strings.Repeat("[", 500_000) + "\n":        `line 1: `,
	} {
		_, err := parse(text)
		if assert.Error(t, err, "%.60s", text) {
			assert.Regexp(t, want, err.Error(), "%.60s", text)
		}
	}
}

func TestAFileIsReadAsWindowsSavesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.toml")
	typed := strings.NewReplacer("\n", " \r\n", "length-spread", "Length_Spread", `"refuse"`, `"Refuse"`, "24h", "1d").Replace(sample)
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+typed), 0o600))
	p, err := ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, mustParse(t, sample), p)
}

func TestNeedsApprovalOfAddressedWrites(t *testing.T) {
	own, other := batchctx.Ref{URI: "at://did:plc:me/app.bsky.feed.post/1"}, batchctx.Ref{URI: "at://did:plc:you/app.bsky.feed.post/1"}
	addressed, all := mustParse(t, "approval = 'addressed'"), mustParse(t, "approval = 'all'")
	for name, c := range map[string]struct {
		write batchctx.Write
		waits bool
	}{
		"a post":              {batchctx.Write{Kind: batchctx.KindPost, Facets: []batchctx.Facet{{Tag: "go"}, {Mention: "did:plc:me"}}}, false},
		"its own thread":      {batchctx.Write{Kind: batchctx.KindReply, Parent: own, Root: own, Quote: own}, false},
		"a like":              {batchctx.Write{Kind: batchctx.KindLike, Subject: other}, false},
		"a message":           {batchctx.Write{Kind: batchctx.KindMessage}, true},
		"a reply":             {batchctx.Write{Kind: batchctx.KindReply, Parent: other, Root: own}, true},
		"in another's thread": {batchctx.Write{Kind: batchctx.KindReply, Parent: own, Root: other}, true},
		"a quote":             {batchctx.Write{Kind: batchctx.KindPost, Quote: other}, true},
		"a mention":           {batchctx.Write{Kind: batchctx.KindPost, Facets: []batchctx.Facet{{Mention: "did:plc:you"}}}, true},
	} {
		assert.Equal(t, c.waits, addressed.needsApproval("did:plc:me", c.write), name)
		assert.True(t, all.needsApproval("did:plc:me", c.write), name)
		assert.False(t, Default().needsApproval("did:plc:me", c.write), name)
	}
}
