package policy

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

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
	offsets := locateKeys(text)
	if offsets.keys > maxKeys {
		return nil, fmt.Errorf("line 1: it is over the limit of %d keys", maxKeys)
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

// maxKeys bounds the time that a file takes to decode, which grows with the
// square of its keys. A policy of 200 rules and every guard has fewer.
const maxKeys = 5_000

// keyOffsets says where in a TOML text each key first stands. The tables of an
// array count from 1 in a path, as in rule.2.words.
type keyOffsets struct {
	byPath  map[string]int
	lengths map[string]int // of the arrays of tables
	keys    int
}

// locateKeys reads as far as the first syntax error, which it leaves to the decoder,
// or until it has seen too many keys.
func locateKeys(text string) *keyOffsets {
	o := &keyOffsets{byPath: map[string]int{}, lengths: map[string]int{}}
	var parser unstable.Parser
	var current string // the table that keys belong to
	for parser.Reset([]byte(text)); o.keys <= maxKeys && parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			o.addValue(o.addKey(current, node), node.Value())
		} else {
			current = o.addKey("", node)
		}
	}
	return o
}

// addKey returns the path of a node's key, which may be dotted, in the table at path.
func (o *keyOffsets) addKey(path string, node *unstable.Node) string {
	for parts := node.Key(); o.keys <= maxKeys && parts.Next(); {
		path = o.add(path, string(parts.Node().Data), parts.Node())
		if node.Kind == unstable.ArrayTable && parts.IsLast() {
			o.lengths[path]++
		}
		if n := o.lengths[path]; n > 0 {
			path = o.add(path, strconv.Itoa(n), parts.Node())
		}
	}
	return path
}

// addValue notes the keys of the tables that are written inside a value.
func (o *keyOffsets) addValue(path string, value *unstable.Node) {
	children := value.Children()
	for n := 1; o.keys <= maxKeys && children.Next(); n++ {
		switch child := children.Node(); child.Kind {
		case unstable.KeyValue:
			o.addValue(o.addKey(path, child), child.Value())
		case unstable.InlineTable, unstable.Array:
			o.addValue(o.add(path, strconv.Itoa(n), child), child)
		}
	}
}

// add notes where the next step of a path stands, and returns the longer path.
func (o *keyOffsets) add(path, step string, at *unstable.Node) string {
	o.keys++
	path = extended(path, step)
	o.byPath[path] = cmp.Or(o.byPath[path], int(at.Raw.Offset))
	return path
}

// of returns the offset of the key at steps or, if it is missing, of its table.
func (o *keyOffsets) of(steps []string) (offset int) {
	path := ""
	for _, step := range steps {
		path = extended(path, step)
		offset = cmp.Or(o.byPath[path], offset)
	}
	return offset
}

// extended cuts a path short, so that a deep one costs no more than any other.
func extended(path, step string) string { return fmt.Sprintf("%.200s", path+"\x00"+Key(step)) }
