package command

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"
)

// usualPolicyFile is the name that init gives a policy.
const usualPolicyFile = "bskyguard.toml"

// noPolicyFlag is for the commands that seal what an agent wrote. With no policy
// they would send it all at once, so a forgotten --policy must not get that far.
func noPolicyFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-policy", Category: "Guards", Usage: "use the default guards and no approval, although there is a policy that could apply"}
}

// checkPolicyChosen returns an error if cmd names no policy although there is a
// file of one in the working directory or beside the ledger. Using that file
// unasked would be no safer: whoever can write there could loosen the guards.
func (a *app) checkPolicyChosen(cmd *cli.Command, policyFile string) error {
	if policyFile != "" && cmd.Bool("no-policy") {
		return badInput("give --policy or --no-policy, not both")
	}
	if policyFile != "" || cmd.Bool("no-policy") {
		return nil
	}
	paths := []string{usualPolicyFile}
	if ledger, err := a.locate(); err == nil && !isDatabase(ledger) {
		paths = append(paths, filepath.Join(filepath.Dir(ledger), usualPolicyFile))
	}
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return badInput("there is a policy in %s, but no --policy names it. To use it, add --policy %[1]s; to do without, add --no-policy", path)
		}
	}
	return nil
}

// servedNote names the ledger's note of the policy file that an account was last
// served under. The note is empty unless that policy had house rules or held anything back.
func servedNote(account syntax.DID) string { return "served/" + account.String() }

// checkNotForgotten returns an error if cmd chooses no policy for an account that
// was last served under one.
func (a *app) checkNotForgotten(ctx context.Context, cmd *cli.Command, policyFile string, account syntax.DID) error {
	if policyFile != "" || cmd.Bool("no-policy") {
		return nil
	}
	path, err := a.ledger.Note(ctx, servedNote(account))
	if err != nil || path == "" {
		return err
	}
	return badInput("this account was last served under the policy in %s, and no --policy names it. To go on so, add --policy %[1]s; to do without, add --no-policy", path)
}

// rememberPolicy keeps the note that checkNotForgotten reads. A ledger that cannot
// take it cannot send either, and the owner must still be able to reach the page.
func (s *service) rememberPolicy(ctx context.Context) {
	if !s.servesAgent {
		return
	}
	path := ""
	p := s.policy.Current()
	if rules, _ := p.HouseRulesRecord(); rules != "" || p.MayHold() {
		absolute, _ := filepath.Abs(s.policy.Path()) // It is only for a message.
		path = cmp.Or(absolute, s.policy.Path())
	}
	account, _ := s.login.Account()
	if err := s.ledger.SetNote(ctx, servedNote(account), path); err != nil {
		s.log.ErrorContext(ctx, "the ledger has no note of which policy is served", "err", err)
	}
}
