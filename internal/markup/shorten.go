package markup

import (
	"strings"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// Shorten returns text with each link shown as the official app shows it, and
// the marks of the new text. A link's mark keeps the whole address.
func Shorten(text string) (string, []Mark) {
	var out strings.Builder
	marks, from := Find(text), 0
	for i, m := range marks {
		out.WriteString(text[from:m.Start])
		marks[i].Start = out.Len()
		out.WriteString(m.short(text))
		marks[i].End, from = out.Len(), m.End
	}
	return out.String() + text[from:], marks
}

// short returns what stands for m once the links of text are shortened.
func (m Mark) short(text string) string {
	const longest, kept = 15, 13 // graphemes after the host
	_, address, isLink := strings.Cut(m.Link, "://")
	if !isLink {
		return text[m.Start:m.End]
	}
	host := hostOf(address)
	path := address[len(host):]
	// A user name can be made to look like a host, so it is never shown.
	host = strings.ToLower(withoutUser(host))
	if path == "/" || strings.HasPrefix(path, "/?") || strings.HasPrefix(path, "/#") {
		path = path[1:]
	}
	if Length(path) <= longest {
		return host + path
	}
	it := graphemes.FromString(path)
	for range kept {
		it.Next()
	}
	return host + path[:it.End()] + "..."
}
