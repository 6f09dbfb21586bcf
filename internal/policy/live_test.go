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
