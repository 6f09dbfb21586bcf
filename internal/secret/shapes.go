package secret

import (
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/bskyguard/bskyguard/internal/lazy"
)

var (
	jwt = lazy.Regexp(`eyJ[\w-]+\.eyJ[\w-]+(?:\.[\w-]*)?`)

	// A PDS marks its session tokens by their type or their scope. The JWT of a
	// tutorial has neither.
	sessionClaim = lazy.Regexp(`"typ"\s*:\s*"(?:at|refresh)\+jwt"|"scope"\s*:\s*"(?:com\.)?atproto`)
)

func blankSessions(s string) string {
	if !strings.Contains(s, "eyJ") {
		return s
	}
	return jwt().ReplaceAllStringFunc(s, func(token string) string {
		for part := range strings.SplitSeq(token, ".") {
			// A token that was cut short still decodes as far as it goes.
			if decoded, _ := base64.RawURLEncoding.DecodeString(part); sessionClaim().Match(decoded) {
				return sessionMarker
			}
		}
		return token
	})
}

// A keyShape is the form of one kind of key. Every write is searched for all of
// them, so the pattern is tried only on a text that holds the sign.
type keyShape struct {
	sign    string
	pattern func() *regexp.Regexp
}

// prefixed is the shape of a key that begins with a fixed prefix.
func prefixed(prefix, rest string) keyShape {
	return keyShape{prefix, lazy.Regexp(`\b` + regexp.QuoteMeta(prefix) + rest)}
}

// keyShapes has only keys that their issuer marks, since a rule for any long random
// string would find CIDs and links.
var keyShapes = []keyShape{
	prefixed("bskyguard_", `[A-Z2-7]{26}`),                                           // an agent's password, of which the gateway may have only the hash
	prefixed("sk-", `(?:(?:ant|proj|svcacct|admin|or)-[\w-]{32,}|[A-Za-z0-9]{32,})`), // Anthropic, OpenAI, OpenRouter, DeepSeek
	prefixed("xai-", `[A-Za-z0-9]{40,}`),
	prefixed("pplx-", `[A-Za-z0-9]{40,}`), // Perplexity
	prefixed("gsk_", `[A-Za-z0-9]{30,}`),  // Groq
	prefixed("hf_", `[A-Za-z0-9]{30,}`),   // Hugging Face
	prefixed("r8_", `[A-Za-z0-9]{30,}`),   // Replicate
	prefixed("AIza", `[\w-]{35}`),         // Google
	prefixed("GOCSPX-", `[\w-]{28}`),
	prefixed("ya29.", `[\w.-]{60,}`),
	prefixed("AKIA", `[A-Z2-7]{16}\b`), // AWS
	prefixed("ASIA", `[A-Z2-7]{16}\b`),
	prefixed("github_pat_", `\w{50,}`),
	{"_", lazy.Regexp(`\bgh[pousr]_[A-Za-z0-9]{36,}`)},
	prefixed("glpat-", `[\w-]{20,}`), // GitLab
	prefixed("npm_", `[A-Za-z0-9]{30,}`),
	prefixed("xox", `[abprs]-\d[\w-]{20,}`), // Slack
	prefixed("hooks.slack.com/services/", `\w+/\w+/\w{20,}`),
	prefixed("discord.com/api/webhooks/", `\d+/[\w-]{40,}`),
	{":AA", lazy.Regexp(`\d{8,10}:AA[\w-]{33}`)}, // Telegram
	prefixed("sk_live_", `[A-Za-z0-9]{24,}`),     // Stripe
	prefixed("rk_live_", `[A-Za-z0-9]{24,}`),
	prefixed("shpat_", `[[:xdigit:]]{32}`),  // Shopify
	prefixed("SG.", `[\w-]{22}\.[\w-]{43}`), // SendGrid
	{"PRIVATE KEY", lazy.Regexp(`-----BEGIN [A-Z ]*PRIVATE KEY-----[\w+/=\s]{40,}`)},
}

func blankKeys(s string) string {
	for _, shape := range keyShapes {
		if strings.Contains(s, shape.sign) {
			s = blankMatches(s, shape.pattern(), isKey)
		}
	}
	if strings.Count(s, "-") >= 3 && threeGroups().MatchString(s) {
		s = blankMatches(s, hyphenated(), isAppPassword)
	}
	return s
}

// blankMatches blanks each match that isSecret accepts, given the text before it.
func blankMatches(s string, pattern *regexp.Regexp, isSecret func(before, match string) bool) string {
	var out strings.Builder
	copied := 0
	for _, at := range pattern.FindAllStringIndex(s, -1) {
		if isSecret(s[:at[0]], s[at[0]:at[1]]) {
			out.WriteString(s[copied:at[0]] + keyMarker)
			copied = at[1]
		}
	}
	return out.String() + s[copied:]
}

var (
	slug        = lazy.Regexp(`^sk(?:-(?:[a-z]{1,15}|\d{1,10})){5,}$`)
	capitals    = lazy.Regexp(`^ASIA[A-Z]+$`)
	threeGroups = lazy.Regexp(`-[a-z2-7]{4}-[a-z2-7]{4}-[a-z2-7]{4}`)
	hyphenated  = lazy.Regexp(`[\w-]{19,}`)
	appPassword = lazy.Regexp(`^[a-z2-7]{4}(?:-[a-z2-7]{4}){3}$`)
	consonants  = lazy.Regexp(`[^aeiouy2-7-]{3}`)
)

// isKey leaves out words that happen to begin as a key does, and the ID in a link
// that AWS has signed, which is there to be shared.
func isKey(before, match string) bool {
	signedLink := strings.HasSuffix(before, "-Credential=") || strings.HasSuffix(before, "AWSAccessKeyId=")
	return !signedLink && !slug().MatchString(match) && !capitals().MatchString(match)
}

// isAppPassword leaves out what is more likely four short words, a serial number or
// the name of a web page.
func isAppPassword(before, match string) bool {
	if !appPassword().MatchString(match) || strings.HasSuffix(before, "/") {
		return false
	}
	digits := 0
	for _, c := range match {
		if '2' <= c && c <= '7' {
			digits++
		}
	}
	return 1 < digits && digits < 16 || digits == 1 && consonants().MatchString(match)
}
