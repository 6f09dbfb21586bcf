package modeltest_test

import (
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A keyedCall is a post under an rkey that the caller chose.
type keyedCall struct {
	text, rkey string
	at         time.Time
	unknown    bool // it got ErrOutcomeUnknown
}

func (m *model) newKey() string {
	m.serial++
	return syntax.NewTID(int64(m.serial), 0).String()
}

// chooseKey posts under an rkey of its own choice: a new text, an earlier text
// under a new rkey, or the very call whose outcome was unknown.
func (m *model) chooseKey(client int) {
	k := keyedCall{text: m.newText(), rkey: m.newKey(), at: time.Now()}
	if last := m.lastKeyed; last.text != "" && rapid.IntRange(0, 3).Draw(m.t, "new text (3)") < 3 {
		k.text = last.text
		_, given := m.content(k.text).given["at://"+m.agent.DID.String()+"/"+posts+"/"+last.rkey]
		if last.unknown && !given && time.Since(last.at) < underADay && last.at.After(m.lastLeap) && rapid.Bool().Draw(m.t, "same rkey") {
			k = last
		}
	}
	known := m.content(k.text)
	known.chosenKeys = true
	r := m.request(client, deed{kind: batchctx.KindPost}, k.text, nil, nil)
	r.rkey = k.rkey
	_, k.unknown = m.write(client, nil, r)
	m.lastKeyed = k
}

func (m *model) requireKey(r request, got entry) {
	if r.rkey != "" && !strings.HasSuffix(got.id, "/"+r.rkey) {
		m.broken(ownRecord, "a call for %q under the rkey %s got %s", r.name, r.rkey, got.id)
	}
}
