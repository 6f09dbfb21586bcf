package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
)

const planHelp = `PLAN is a file, or - for standard input, of JSON Lines or a JSON array:
  {"kind": "post", "text": TEXT}
  {"kind": "reply", "parent": POST, "text": TEXT}
  {"kind": "thread", "parent": POST, "texts": [TEXT, ...]}   (parent is optional)
  {"kind": "repost", "subject": POST}
  {"kind": "message", "convo": ID, "text": TEXT}
  {"kind": "record", "collection": NSID, "record": {...}}
  {"kind": "put", "collection": NSID, "rkey": KEY, "record": {...}}
  {"kind": "delete", "uri": RECORD}
A post, reply or thread may add:
  "images": [{"path": FILE, "alt": TEXT}], "quote": POST, "langs": [LANG, ...],
  "card": {"uri": URL, "title": TEXT, "description": TEXT}, "shortLinks": true
A post or reply with "split": true becomes a thread if its text is too long.
Any row may add "allowBot": REASON and "labels": {NAME: VALUE}. Any other field is refused.`

func (a *app) readPlan(ctx context.Context, path string) (plan.Plan, error) {
	return readInput(ctx, a, path, func(r io.Reader) (plan.Plan, error) { return plan.Read(r, filepath.Dir(path)) })
}

// badRows turns the library's refusal of items that it cannot read into an error
// that names their lines. It returns any other error as it is.
func badRows(path string, p plan.Plan, err error) error {
	refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err)
	if !ok || refusal.Batch != "" {
		return err
	}
	var faults textfile.Faults
	for _, v := range refusal.Violations {
		if len(v.Items) == 0 {
			return badFile(path, errors.New(v.Message))
		}
		faults.Add(p.Lines[v.Items[0]], errors.New(v.Message))
	}
	return badFile(path, faults.Err())
}

// linesOf says where in a plan items came from, as " (lines 1 and 3)".
func linesOf(lines, items []int) string {
	var at []int
	for _, i := range items {
		at = append(at, lines[i])
	}
	switch at = slices.Compact(slices.Sorted(slices.Values(at))); len(at) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(" (line %d)", at[0])
	}
	return " (lines " + plain.List(at) + ")"
}
