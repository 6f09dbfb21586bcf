package policy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTighteningTakesTheStricterOfEachSetting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.toml")
	save := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
	save("approval = 'all'\nguards.rate = {mode = 'refuse', posts = 5, likes = 9}\nguards.near-cap.mode = 'refuse'")
	live, err := OpenLive(path)
	require.NoError(t, err)
	sealed, _, err := Restore(live.Current().Record(), nil)
	require.NoError(t, err)

	save("approval = 'addressed'\nguards.rate = {mode = 'refuse', posts = 9, likes = 5}\nguards.alt-text.mode = 'refuse'")
	require.NoError(t, live.Reload())
	live.Tighten(sealed)
	assert.JSONEq(t, `{"live": true, "approval": "all", "guards": {
		"rate": {"mode": "refuse", "posts": 5, "likes": 5}, "near-cap": {"mode": "refuse"}, "alt-text": {"mode": "refuse"}}}`, string(sealed.Record()))
}

func TestTighteningEndsATrialAtTheEarlierDate(t *testing.T) {
	soon, later := "{mode = 'off', reason = 'a trial', until = 2027-02-01}", "{mode = 'observe', reason = 'a trial', until = 2028-01-01}"
	for then, now := range map[string]string{soon: later, later: soon} {
		g := stricter(*mustParse(t, "guards.loop = "+then).find("loop"), *mustParse(t, "guards.loop = "+now).find("loop"))
		assert.Equal(t, Observe, g.mode)
		assert.Equal(t, trialEnds, g.until)
	}
}

func TestChangingARestoredPolicyLeavesTheNextAlone(t *testing.T) {
	own := mustParse(t, sample).finish()
	record := own.Record()
	for range 2 {
		p, _, err := Restore(record, own)
		require.NoError(t, err)
		require.Equal(t, record, p.Record())
		require.NoError(t, p.Remove("loop", "a test"))
	}
}
