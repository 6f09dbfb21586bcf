package secret_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/internal/secret"
)

func token(header, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(header)) + "." + encode([]byte(claims)) + "." + strings.Repeat("s", 43)
}

func TestWhatIsASecret(t *testing.T) {
	own := secret.Credentials{`tea & "cake" 42`, "opaque-token-1", "password", "a1", ""}
	access := token(`{"alg":"HS256"}`, `{"scope":"com.atproto.appPass","sub":"did:plc:me"}`)
	// The keys are put together here, so that no scanner takes this file for a leak.
	filler := strings.Repeat("A2b3", 10)
	for text, want := range map[string][2]secret.Kind{ // without keys, and with
		`login failed for tea & "cake" 42`:            {secret.Credential, secret.Credential},
		"https://x.test/?p=tea+%26+%22cake%22+42":     {secret.Credential, secret.Credential},
		"Bearer opaque-token-1":                       {secret.Credential, secret.Credential},
		"Bearer " + access:                            {secret.Session, secret.Session},
		access[:70] + "…":                             {secret.Session, secret.Session},
		token(`{"typ":"refresh+jwt"}`, `{"sub":1}`):   {secret.Session, secret.Session},
		"key=sk-ant-" + filler:                        {"", secret.Key},
		"ghp_" + filler:                               {"", secret.Key},
		"xai-" + filler:                               {"", secret.Key},
		"AKIA" + strings.Repeat("A2", 8):              {"", secret.Key},
		"bot123456789:AA" + filler:                    {"", secret.Key},
		"Try ab2d-efgh-ijk7-mnop.":                    {"", secret.Key},
		"-----BEGIN PRIVATE" + " KEY-----\n" + filler: {"", secret.Key},

		"Forgot your password? See a1.":                                      {},
		token(`{"typ":"JWT"}`, `{"name":"A tutorial"}`):                      {},
		"top5-best-cars-list, https://x.test/ab2d-efgh-ijk7-mnop":            {},
		"https://x.test/sk-or-not-a-long-slug-of-words-that-goes-on-in-2026": {},
		"https://x.test/a?X-Amz-Credential=AKIA" + strings.Repeat("A2", 8):   {},
		"this-will-work-fine, xxxx-xxxx-xxxx-xxxx":                           {},
		"2345-2345-2345-2345":                                                {},
		"a7c3e2b4-ab2d-ef34-a7b7-c2d3-e4f5a6b7c2d3":                          {},
		"https://x.test/risk-or-reward-a-long-slug-of-words-that-goes-on":    {},
	} {
		for i, keys := range []bool{false, true} {
			f := secret.NewFinder(keys, own)
			assert.Equal(t, want[i], f.Find(text), text)
			assert.Equal(t, want[i] == "", f.Blank(text) == text, text)
			assert.Equal(t, want[i], secret.NewFinder(false, nil).Find(f.Blank(text)), "the marker in place of %s", text)
		}
	}
}

func TestSecretsInJSON(t *testing.T) {
	f := secret.NewFinder(false, secret.Credentials{`pass"word1`, "opaque-token-1"})
	record := `{"n": 1.0, "embed": {"images": [{"alt": "a pass\"word1\n"}]}, "\u006fpaque-token-1": ["é\/", "opaque-token-1"]}`
	kind, field := f.FindJSON([]byte(record))
	assert.Equal(t, secret.Credential, kind)
	assert.Equal(t, "embed.images.0.alt", field)
	want := strings.ReplaceAll(`{"n": 1.0, "embed": {"images": [{"alt": "a M\n"}]}, "M": ["é\/", "M"]}`, "M", "BSKYGUARD-BLANKED-CREDENTIAL")
	assert.Equal(t, want, string(f.BlankJSON([]byte(record))))

	_, field = f.FindJSON([]byte(`{"opaque-token-1": 1}`))
	assert.NotContains(t, field, "opaque")
	assert.Equal(t, record, string((*secret.Finder)(nil).BlankJSON([]byte(record))))
}
