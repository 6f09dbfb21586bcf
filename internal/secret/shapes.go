package secret

import (
	"encoding/base64"
	"regexp"
	"strings"
)

var (
	jwt = regexp.MustCompile(`eyJ[\w-]+\.eyJ[\w-]+(?:\.[\w-]*)?`)

	// A PDS marks its session tokens by their type or their scope. The JWT of a
	// tutorial has neither.
	sessionClaim = regexp.MustCompile(`"typ"\s*:\s*"(?:at|refresh)\+jwt"|"scope"\s*:\s*"(?:com\.)?atproto`)

	// Only keys that their issuer gives a prefix are listed, since a rule for any
	// long random string would find CIDs and links.
	key = regexp.MustCompile(`\b(?:` + strings.Join([]string{
		`sk-(?:ant|proj|svcacct|admin|or)-[\w-]{32,}`,   // Anthropic, OpenAI, OpenRouter
		`sk-[A-Za-z0-9]{32,}`,                           // older OpenAI, and its imitators
		`gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,}`, // GitHub
		`glpat-[\w-]{20,}`,                              // GitLab
		`(?:AKIA|ASIA)[A-Z2-7]{16}\b`,                   // AWS
		`AIza[\w-]{35}`,                                 // Google
		`xox[abprs]-\d[\w-]{20,}`,                       // Slack
		`[sr]k_live_[A-Za-z0-9]{24,}`,                   // Stripe
		`(?:hf|gsk|npm)_[A-Za-z0-9]{30,}`,               // Hugging Face, Groq, npm
	}, "|") + `)|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w+/=\s]{40,}`)

	hyphenated  = regexp.MustCompile(`[\w-]{19,}`)
	appPassword = regexp.MustCompile(`^[a-z2-7]{4}(?:-[a-z2-7]{4}){3}$`)
)

func blankSessions(s string) string {
	if !strings.Contains(s, "eyJ") {
		return s
	}
	return jwt.ReplaceAllStringFunc(s, func(token string) string {
		for part := range strings.SplitSeq(token, ".") {
			// A token that was cut short still decodes as far as it goes.
			if decoded, _ := base64.RawURLEncoding.DecodeString(part); sessionClaim.Match(decoded) {
				return sessionMarker
			}
		}
		return token
	})
}

func blankKeys(s string) string {
	return hyphenated.ReplaceAllStringFunc(key.ReplaceAllString(s, keyMarker), func(word string) string {
		// Without a digit it is more likely four short words, and without a
		// letter a serial number.
		if appPassword.MatchString(word) && strings.ContainsAny(word, "234567") && strings.ToUpper(word) != word {
			return keyMarker
		}
		return word
	})
}
