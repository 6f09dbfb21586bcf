package houserules

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"

	"github.com/bskyguard/bskyguard/internal/lazy"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// inSlashes matches a pattern as JavaScript writes one, which here would look for the slashes.
var inSlashes = lazy.Regexp(`^/.+/[gimsuxy]*$`)

func compilePattern(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	re, err := regexp.Compile(pattern)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%.200s", plain.Line(err.Error()))
	case strings.Contains(pattern, "\b"): // In TOML's double quotes that is a backspace, which no text has.
		return nil, errors.New(`put a pattern with \b in single quotes, as in '\bsale\b'`)
	case inSlashes().MatchString(pattern):
		return nil, errors.New(`a pattern has no slashes round it: write '(?i)refund' for /refund/i, or '[/]deals/' to find the slashes too`)
	case re.MatchString(""):
		return nil, errors.New("it matches even an empty text; make some part of it required")
	case hasBoundaryOutsideASCII(pattern):
		return nil, errors.New(`\b and \B know only ASCII letters, so they fail beside one such as é or я; use words, or write (?:^|\PL) before the word and (?:\PL|$) after it`)
	}
	return re, nil
}

// hasBoundaryOutsideASCII reports whether a valid pattern can put \b or \B beside a letter
// outside ASCII. With an ASCII letter on its other side, as in `AI\bの`, it works as meant.
func hasBoundaryOutsideASCII(pattern string) bool {
	parsed, _ := syntax.Parse(pattern, syntax.Perl)
	program, _ := syntax.Compile(parsed.Simplify())
	type state struct {
		at                     uint32
		afterASCII, afterOther bool // the kind of letter that was read last
		atBoundary             bool
	}
	seen := map[state]bool{}
	var visit func(at uint32, s state) bool
	visit = func(at uint32, s state) bool {
		if s.at = at; seen[s] {
			return false
		}
		seen[s] = true
		step := program.Inst[at]
		switch step.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			return visit(step.Out, s) || visit(step.Arg, s)
		case syntax.InstEmptyWidth:
			s.atBoundary = s.atBoundary || syntax.EmptyOp(step.Arg)&(syntax.EmptyWordBoundary|syntax.EmptyNoWordBoundary) != 0
			return visit(step.Out, s)
		case syntax.InstCapture, syntax.InstNop:
			return visit(step.Out, s)
		}
		ascii, other := lettersOf(step.Rune)
		if s.atBoundary && (s.afterOther || other) && !s.afterASCII && !ascii {
			return true
		}
		return step.Rune != nil && visit(step.Out, state{afterASCII: ascii, afterOther: other})
	}
	return visit(uint32(program.Start), state{})
}

// lettersOf says which kind of letter a character of a pattern, or the ends of a class's
// ranges, stand for. An open class, such as . or [^é], stands for neither.
func lettersOf(class []rune) (ascii, other bool) {
	if slices.Contains(class, unicode.MaxRune) {
		return false, false
	}
	other = slices.ContainsFunc(class, func(r rune) bool {
		// (?i) adds the long s and the Kelvin sign to [a-z].
		return r > unicode.MaxASCII && r != '\u017f' && r != '\u212a' && unicode.In(r, unicode.L, unicode.M, unicode.Nd)
	})
	return !other && slices.ContainsFunc(class, syntax.IsWordChar), other
}
