package policy

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
)

// Recommended is the policy file that "bskyguard init" writes.
//
//go:embed recommended.toml
var Recommended string

const maxFileMiB = 1

// ReadFile returns the policy in a TOML file. What it leaves out keeps the default.
func ReadFile(path string) (*Policy, error) {
	// The file may be read more than once, and a pipe would then look empty.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the policy file %s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("the policy file cannot be read: %w", err)
	}
	defer f.Close()
	text, err := textfile.Read(f, maxFileMiB)
	var p *Policy
	if err == nil {
		p, err = parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the policy file %s cannot be used:\n%w", path, err)
	}
	return p, nil
}

func parse(text string) (*Policy, error) {
	offsets, err := locateKeys(text)
	if err != nil {
		return nil, err
	}
	var doc table
	if err := toml.Unmarshal([]byte(text), &doc); err != nil {
		return nil, syntaxError(text, err)
	}
	// A save that fails leaves an empty file, which must not pass for a lenient policy.
	if len(doc) == 0 {
		return nil, errors.New(`line 1: it is empty, or has only comments; for the defaults, write approval = "none"`)
	}
	p := Default()
	faults := p.read(doc)
	if faults == nil {
		return p, nil
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(offsets.of(a.path), offsets.of(b.path)) })
	var all textfile.Faults
	for i := 0; i < len(faults) && !all.Full(); i++ {
		all.Add(1+strings.Count(text[:offsets.of(faults[i].path)], "\n"), faults[i])
	}
	return nil, all.Err()
}

// syntaxError shows the line, and names the slips that people make most.
func syntaxError(text string, err error) error {
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return err
	}
	n, column := located.Position()
	lines := strings.Split(text, "\n")
	line := lines[min(n, len(lines))-1]
	cause := plain.Line(strings.TrimPrefix(err.Error(), "toml: "))
	// The TOML package names only the first byte of a character.
	if stray := textfile.Stray(line[min(column-1, len(line)):]); stray != "" {
		cause = stray
	} else if strings.Contains(line, "=") && !strings.ContainsAny(line, `"'`) {
		cause += `; a word or a length of time goes in quotes, as in expiry = "24h"`
	}
	return fmt.Errorf("line %d: %.80s: %s", n, plain.Line(strings.TrimSpace(line)), cause)
}
