package policy

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
)

// Recommended is the policy file that "bskyguard init" writes.
//
//go:embed recommended.toml
var Recommended string

const (
	maxFileMiB = 1
	// maxLocated bounds the faults whose line is looked for, since each one
	// takes another pass over the file.
	maxLocated = 20
)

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
	var doc table
	if err := toml.Unmarshal([]byte(text), &doc); err != nil {
		return nil, syntaxError(text, err)
	}
	p := Default()
	faults := p.read(doc)
	if faults == nil {
		return p, nil
	}
	faults = faults[:min(len(faults), maxLocated)]
	lines := map[string]int{}
	for _, f := range faults {
		lines[f.Error()] = lineOf(text, f.path)
	}
	slices.SortStableFunc(faults, func(a, b fault) int { return cmp.Compare(lines[a.Error()], lines[b.Error()]) })
	var all textfile.Faults
	for _, f := range faults {
		all.Add(lines[f.Error()], f)
	}
	return nil, all.Err()
}

// syntaxError shows the line, and names the two slips that people make most.
func syntaxError(text string, err error) error {
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return err
	}
	n, _ := located.Position()
	lines := strings.Split(text, "\n")
	line, hint := lines[min(n, len(lines))-1], ""
	if strings.ContainsAny(line, "“”‘’") {
		hint = `; use straight quotes (")`
	} else if strings.Contains(line, "=") && !strings.ContainsAny(line, `"'`) {
		hint = `; a word or a length of time goes in quotes, as in expiry = "24h"`
	}
	return fmt.Errorf("line %d: %.80s: %s%s", n, plain.Line(strings.TrimSpace(line)), plain.Line(strings.TrimPrefix(err.Error(), "toml: ")), hint)
}

// lineOf returns the line of the key at path. The TOML package tells positions
// only in errors, so this decodes that key into a type that can hold nothing.
func lineOf(text string, path []string) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		t := reflect.TypeFor[chan int]()
		for _, key := range slices.Backward(path) {
			t = reflect.StructOf([]reflect.StructField{{Name: "Key", Type: t, Tag: reflect.StructTag("toml:" + strconv.Quote(key))}})
		}
		if located, ok := errors.AsType[*toml.DecodeError](toml.Unmarshal([]byte(text), reflect.New(t).Interface())); ok {
			line, _ := located.Position()
			return line
		}
	}
	return 1
}
