package command

import (
	"cmp"
	"context"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) auditCommand() *cli.Command {
	return &cli.Command{
		Name: "audit", Usage: "compare the account's repo with the ledger, and list what was written outside", Action: a.audit,
		Description: "It exits with 3 if anything was. Writing in the app counts as outside too.",
		Flags:       []cli.Flag{sinceFlag()},
	}
}

func (a *app) auditor(c *atclient.APIClient) *audit.Auditor {
	return &audit.Auditor{Client: c, Ledger: a.ledger, Account: *c.AccountDID}
}

func (a *app) audit(ctx context.Context, cmd *cli.Command) error {
	from, err := since(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	reading := a.progress("reading the repo")
	r, err := a.auditor(c).Audit(ctx, from)
	if reading.stop(); err != nil {
		return transient(err)
	}
	if a.json {
		a.printJSON(r)
	} else {
		a.printWrites("Written outside:", r.Outside)
		a.printWrites("Sent through the ledger, and then deleted or changed outside:", r.Gone)
	}
	if len(r.Outside) > 0 {
		return exit(exitRefused, "%s written outside since %s; if that was not you, revoke the bot's old app password",
			plain.Count(len(r.Outside), "record"), plain.Time(r.Since))
	}
	if !a.json {
		a.print("The repo holds nothing that was written outside since %s.", plain.Time(r.Since))
	}
	return nil
}

// lookBeforeSending returns to the owner the approved drafts that an outside write has
// overtaken. A server that will never show the repo does not stop the others.
func (a *app) lookBeforeSending(ctx context.Context, c *atclient.APIClient) error {
	before, err := a.ledger.Approved(ctx, *c.AccountDID)
	if err != nil || len(before) == 0 {
		return err
	}
	reading := a.progress("reading the repo")
	err = a.auditor(c).Look(ctx)
	if reading.stop(); turnedDown(err) {
		a.warn("%v", err)
	} else if err != nil {
		return transient(err)
	}
	for _, r := range before {
		now, err := a.ledger.Receipt(ctx, r.Batch)
		if err != nil {
			return err
		}
		if now.Count(ledgerfile.AwaitingApproval) > r.Count(ledgerfile.AwaitingApproval) {
			a.warn("batch %s needs a new approval because of a write outside; see: bskyguard status %[1]s", r.Batch)
		}
	}
	return nil
}

func (a *app) printWrites(heading string, writes []ledgerfile.Write) {
	if len(writes) > 0 {
		a.print("%s", heading)
	}
	for _, w := range writes {
		a.printWrite(w)
	}
}

func (a *app) printWrite(w ledgerfile.Write) {
	at := w.At.Format(time.RFC3339)
	switch {
	case !w.Outside:
		a.print("%s batch %s, item %d: %s, %s", at, w.Batch, w.Index+1, w.Kind, stateOrDeleted(w.State, w.Deleted))
	case w.Changed:
		a.print("%s %s, changed outside%s", at, w.Kind, alarmNote(w))
	default:
		a.print("%s %s, written outside%s", at, w.Kind, alarmNote(w))
	}
	if text := cmp.Or(w.Text, w.Target); text != "" {
		a.print("  %s", text)
	}
	if !w.Deleted && w.URI != "" || w.Link != "" {
		a.print("  %s", cmp.Or(w.Link, w.URI.String()))
	}
}

func alarmNote(w ledgerfile.Write) (note string) {
	if w.Alarm != "" {
		note = " " + w.Alarm.Describe()
	}
	if w.Deleted {
		note += ", deleted"
	}
	return note
}

func stateOrDeleted(state ledgerfile.State, deleted bool) string {
	if deleted {
		return "deleted"
	}
	return string(state)
}
