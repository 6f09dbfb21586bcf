package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v3"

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
A post or thread may add "replies": "nobody", or a list of "mentioned", "following", "followers".
Any row may add "sendAt": TIME, "ask": REASON, "allowBot": REASON and "labels": {NAME: VALUE}.
Any other field is refused.`

// readPlan reads the plan that cmd names, with its times in the zone of cmd's policy.
func (a *app) readPlan(ctx context.Context, cmd *cli.Command) (plan.Plan, error) {
	file, err := filePolicy(cmd)
	if err != nil {
		return plan.Plan{}, err
	}
	path := cmd.Args().First()
	p, err := readInput(ctx, a, path, func(r io.Reader) (plan.Plan, error) { return plan.Read(r, filepath.Dir(path), file.Timezone) })
	// Whoever asks to wait for the owner does not want it sent at once.
	if err == nil && cmd.IsSet("wait") && !cmd.Bool("require-approval") && !file.MayHold() && !p.Asks {
		return p, badInput("--wait is for a batch that awaits approval; add --require-approval")
	}
	return p, err
}

// badRows turns the library's refusal of items that it cannot read into an error
// that names their lines. It returns any other error as it is.
func badRows(path string, p plan.Plan, err error) error {
	refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err)
	if !ok || refusal.Batch != "" {
		return err
	}
	var faults textfile.Faults
	lines := p.LinesInBatch(0)
	for _, v := range refusal.Violations {
		if len(v.Items) == 0 || v.Items[0] >= len(lines) {
			return badFile(path, errors.New(v.Message))
		}
		faults.Add(lines[v.Items[0]], errors.New(v.Message))
	}
	return badFile(path, faults.Err())
}

// linesOf says where in a plan items came from, as " (lines 1 and 3)".
func linesOf(lines, items []int) string {
	var at []int
	for _, i := range items {
		if i < len(lines) && lines[i] > 0 {
			at = append(at, lines[i])
		}
	}
	switch at = slices.Compact(slices.Sorted(slices.Values(at))); len(at) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(" (line %d)", at[0])
	}
	return " (lines " + plain.List(at) + ")"
}
