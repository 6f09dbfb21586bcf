package markup

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	// Only its list of top-level domains is used. Its patterns run on into the
	// Japanese after a link, and stop at characters that real addresses hold.
	"mvdan.cc/xurls/v2"
)

// fileEndings are the top-level domains that more often end the name of a file.
var fileEndings = []string{"cc", "java", "md", "mk", "ml", "mov", "pl", "pm", "ps", "py", "rs", "sh", "so", "tf", "zip"}

// IsFileEnding reports whether a top-level domain, in lower case, more often ends the name of a file.
func IsFileEnding(domain string) bool { return slices.Contains(fileEndings, domain) }

// inWords is the punctuation that may be inside an address, but not at its end.
const inWords = "‐‑–’・"

// links returns the links of text, in order.
func links(text string) (found []Mark) {
	for i := 0; i < len(text); {
		word := leading(text[i:], alphanumeric)
		if word == "" {
			i++
			continue
		}
		before := lastRune(text[:i])
		var link string
		var n int
		if (strings.EqualFold(word, "https") || strings.EqualFold(word, "http")) && strings.HasPrefix(text[i+len(word):], "://") {
			link, n = fullLink(text[i:], word+"://", before)
		} else if space(before) || before == '(' {
			link, n = bareLink(text[i:])
		}
		if n > 0 {
			found = append(found, Mark{Start: i, End: i + n, Link: link})
		}
		i += max(n, len(word))
	}
	return found
}

// fullLink returns the address that s begins with and its length in s, or 0.
func fullLink(s, scheme string, before rune) (string, int) {
	host := hostOf(s[len(scheme):])
	if !strings.ContainsFunc(withoutUser(host), func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) {
		return "", 0
	}
	address := trimEnd(host+pathOf(s[len(scheme)+len(host):]), before)
	// A keyboard may have written "Https://", which not every reader takes.
	return strings.ToLower(scheme) + address, len(scheme) + len(address)
}

// bareLink is fullLink for a link without a scheme, such as example.com/shop.
func bareLink(s string) (string, int) {
	host := leading(s, func(r rune) bool { return alphanumeric(r) || r == '.' || r == '-' })
	host, _, _ = strings.Cut(host, "..")
	host = strings.TrimRight(host, ".-")
	dot := strings.LastIndexByte(host, '.')
	if dot < 0 || !unicode.IsLetter(firstRune(host)) {
		return "", 0
	}
	// The domain must be in lower case, or "the end.It" would be a link.
	domain, rest := host[dot+1:], s[len(host):]
	if _, known := slices.BinarySearch(xurls.TLDs, domain); !known {
		return "", 0
	}
	if next := firstRune(rest); next == '@' || next == '_' || unicode.IsLetter(next) && !unspaced(next) {
		return "", 0 // It is only the start of a longer name, or of an email address.
	}
	if IsFileEnding(domain) && !strings.HasPrefix(rest, "/") && !strings.HasPrefix(host, "www.") {
		return "", 0
	}
	if digits, ok := strings.CutPrefix(rest, ":"); ok {
		host = s[:len(host)+1+len(leading(digits, unicode.IsDigit))]
	}
	address := trimEnd(host+pathOf(s[len(host):]), ' ')
	// richtext.IsMarkup would read this as a scheme, and not accept the link.
	if start, _, nested := strings.Cut(address, "://"); nested && start != strings.ToLower(start) {
		return "", 0
	}
	return "https://" + address, len(address)
}

// hostOf returns the host that s begins with, with its user and port.
func hostOf(s string) string {
	previous, bracketed := '.', strings.HasPrefix(s, "[") // as an IPv6 address is
	for i, r := range s {
		switch {
		case unspaced(r) && previous != '.' && !unspaced(previous), r == '.' && previous == '.':
			return s[:i]
		case unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit), strings.ContainsRune(".-_:@%", r):
		case bracketed && (i == 0 || r == ']'):
		default:
			return s[:i]
		}
		previous = r
	}
	return s
}

func withoutUser(host string) string { return host[strings.LastIndexByte(host, '@')+1:] }

// pathOf returns the path, query and fragment that s begins with.
func pathOf(s string) string {
	if !strings.ContainsRune("/?#", firstRune(s)) {
		return ""
	}
	var (
		open   int  // brackets
		native bool // whether this segment has taken in an unspaced script
	)
	for i, r := range s {
		switch {
		case r == '(' || r == '[':
			open++
		case r == ')' || r == ']':
			if open--; open < 0 {
				return s[:i]
			}
		case strings.ContainsRune("/?#&", r):
			native = false
		case !inAddress(r, lastRune(s[:i])):
			return s[:i]
		case unspaced(r) && !native:
			if native = continuesAddress(s[:i], s[i:]); !native {
				return s[:i]
			}
		}
	}
	return s
}

func inAddress(r, previous rune) bool {
	switch {
	case r < utf8.RuneSelf:
		return r > ' ' && r != 0x7f && !strings.ContainsRune("<>\"`", r)
	case r == '—':
		return previous == '_' // In a title it has spaces, and in a sentence none.
	case r == '\u200c', r == '\u200d':
		return true // Persian and Indic words are spelt with the joiners.
	}
	const (
		typography = 0x2000 // Below this, punctuation belongs to one script's spelling.
		arrows     = 0x2190 // Emoji are among the symbols from here on.
	)
	if unicode.IsPunct(r) {
		return strings.ContainsRune(inWords, r) || r < typography && !unicode.In(r, unicode.Terminal_Punctuation, unicode.Quotation_Mark)
	}
	return unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) || r < arrows && unicode.IsSymbol(r)
}

// unspaced reports whether r is of a script whose words may follow a link with
// no space between.
func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// continuesAddress reports whether the unspaced script that rest begins with
// belongs to path, and not to the sentence around the link. Hiragana is the
// least likely to, since Japanese goes on after a noun with a particle.
func continuesAddress(path, rest string) bool {
	previous := lastRune(path)
	switch title := strings.HasPrefix(path, "/wiki/"); {
	case previous == '=', path == "/wiki/", strings.HasPrefix(strings.TrimLeftFunc(rest, unspaced), "/"):
		return true
	case unicode.Is(unicode.Hiragana, firstRune(rest)):
		return false
	default:
		return title || strings.ContainsRune("/#_-+", previous)
	}
}

// trimEnd drops the punctuation of the sentence from the end of an address. An
// address may itself end in _ or ~, so those go only if one opened the link.
func trimEnd(address string, before rune) string {
	return strings.TrimRightFunc(address, func(r rune) bool {
		return strings.ContainsRune(".,;:!?'*([\u200c\u200d"+inWords, r) || r == before && strings.ContainsRune("_~|", r)
	})
}
