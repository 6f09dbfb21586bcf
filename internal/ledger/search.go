package ledger

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A search reads all of guard_words, newest first. An index of words would slow every
// post, and would not find a word in a script that has no spaces.

// fold drops letter case, width, accents and invisible characters.
func fold(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsControl(r):
			return ' '
		case isOptionalMark(r), unicode.In(r, unicode.Cf, unicode.Variation_Selector):
			return -1
		case r == '’':
			return '\''
		}
		return r
	}, norm.NFKD.String(text))
	return norm.NFC.String(cases.Fold().String(text))
}

// isOptionalMark reports whether r is a mark that people leave out when they type: an
// accent, a Hebrew or Arabic vowel, or the stroke that stretches an Arabic word. In the
// scripts of India, Thailand and Japan a mark makes another word, so those stay.
func isOptionalMark(r rune) bool {
	return r < '\u0700' && unicode.Is(unicode.Mn, r) || r == '\u0640'
}

// insertWords notes the words and the people of op, which reads as w.
func (tx *Tx) insertWords(seq int64, item int, op operation.Op, w batchctx.Write) {
	if op.Erased || op.Record == nil {
		return
	}
	people := " "
	for _, ref := range []batchctx.Ref{w.Parent, w.Quote, w.Subject} {
		if ref.URI != "" {
			people += ref.URI.Authority().String() + " "
		}
	}
	for _, f := range w.Facets {
		if f.Mention != "" {
			people += f.Mention + " "
		}
	}
	words := strings.Join(append(operation.Texts(w), w.Card.URI), " ")
	tx.queue(`INSERT INTO guard_words VALUES ($1, $2, $3, $4)`, seq, item, strings.TrimSpace(fold(words)), fold(people))
}

// Texts returns what erase looks for of w in other entries. It leaves out the tags, which
// posts to other people share.
func Texts(w batchctx.Write) []string {
	w.Record = nil
	return append(operation.Texts(w), w.Card.URI)
}

// addRecipients notes whom the messages of b are for, which only their claim says.
func (tx *Tx) addRecipients(b *Batch, c *Claim) {
	for _, w := range c.Writes {
		if w.Action == operation.Message {
			tx.queue(`UPDATE guard_words SET people = people || $3 WHERE seq = $1 AND item = $2`, b.seq, w.Item, fold(joinDIDs(w.To))+" ")
		}
	}
}

// A Hit is an item of the batch that a seal entry begins, or an outside entry.
type Hit struct {
	Entry *Entry
	Item  int
}

// Search returns, newest first, at most limit hits that hold each of words, of which
// there is at least one, or that are for person. It starts after last, unless that is nil.
func (tx *Tx) Search(words []string, person syntax.DID, last *Hit, limit int) (hits []Hit, _ error) {
	args := []any{limit, int64(math.MaxInt64), 0}
	if last != nil {
		args = []any{limit, last.Entry.seq, last.Item}
	}
	holds := func(column, part string) string {
		args = append(args, "%"+strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`).Replace(fold(part))+"%")
		return fmt.Sprintf(`%s LIKE $%d ESCAPE '\'`, column, len(args))
	}
	var conditions []string
	for _, word := range words {
		conditions = append(conditions, holds("words", word))
	}
	where := strings.Join(conditions, " AND ")
	if person != "" {
		where += " OR " + holds("people", " "+person.String()+" ")
	}
	rows, err := tx.query(`SELECT e.seq, e.checksum, e.body, found.item FROM (
		SELECT seq, item FROM guard_words WHERE seq <= $2 AND (`+where+`) AND (seq < $2 OR item < $3) ORDER BY seq DESC, item DESC LIMIT $1
	) AS found CROSS JOIN guard_entries e WHERE e.seq = found.seq ORDER BY found.seq DESC, found.item DESC`, args...)
	if err != nil {
		return nil, err
	}
	entries, err := tx.entriesIn(rows)
	for n, e := range entries {
		hits = append(hits, Hit{e, int(rows[n].Int(3))})
	}
	return hits, err
}
