package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	policies "github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	usualPolicyFile = "bskyguard.toml" // the name that init gives a policy
	guardCategory   = "Guards"
)

func policyFlag() cli.Flag {
	return &cli.StringFlag{Name: "policy", Category: guardCategory, Validator: notBlank, OnlyOnce: true,
		Usage: "take the policy from a TOML `FILE`, such as the one that init writes"}
}

// noPolicyFlag is for the commands that seal what an agent wrote. With no policy
// they would send it all at once, so a forgotten --policy must not get that far.
func noPolicyFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-policy", Category: guardCategory, Usage: "use the default guards and no approval, although there is a policy that could apply"}
}

// guardFlags choose the guards. None reads the environment: a variable that is
// left set must not loosen a later run.
func guardFlags() []cli.Flag {
	return []cli.Flag{
		policyFlag(),
		&cli.BoolFlag{Name: "once-per-parent", Category: guardCategory, Usage: "refuse a second reply to one post"},
		&cli.IntFlag{Name: "spread-floor", Category: guardCategory, DefaultText: "150", Validator: positive[int],
			Usage: "length spread passes a batch with a text of `N` graphemes or fewer"},
		&cli.FloatFlag{Name: "spread-ratio", Category: guardCategory, DefaultText: "2", Validator: positive[float64],
			Usage: "length spread passes a batch whose longest text is `R` times its shortest"},
		&cli.IntFlag{Name: "loop-max", Category: guardCategory, DefaultText: "30", Validator: positive[int],
			Usage: "allow `N` texts to one person in an hour"},
		&cli.StringSliceFlag{Name: "observe", Category: guardCategory,
			Usage: "let a guard refuse nothing but record what it finds, as `GUARD=REASON`; one that is off needs no reason"},
		&cli.StringSliceFlag{Name: "without", Category: guardCategory, Usage: "remove a guard, as `GUARD=REASON`"},
	}
}

// A chosenPolicy is what a command's flags make of an account's policy.
type chosenPolicy struct {
	path string // "" for the default policy
	// Policy follows the options, so that a bad flag is reported before a login.
	*policies.Policy
	options []guardedxrpc.Option
}

// choosePolicy reads --policy, or else the policy that setup gave the account with a DID,
// and applies the flags that refine it.
func (a *app) choosePolicy(did syntax.DID) (p chosenPolicy, err error) {
	p.path = a.cmd.String("policy")
	if (len(a.settings.Accounts) > 0 || a.settingsErr != nil) && p.path == "" && !a.cmd.Bool("no-policy") {
		account, err := a.account(did)
		if err != nil {
			return p, err
		}
		p.path = account.Policy
	}
	live, err := policies.OpenLive(p.path)
	if err != nil {
		return p, badInput("%w", err)
	}
	p.Policy = live.Current()
	if err := p.refine(a.cmd); err != nil {
		return p, badInput("%w", err)
	}
	switch {
	case p.path == "":
	case !a.cmd.IsSet("policy"):
		// As under serve, an edit that makes it stricter holds for the drafts that wait.
		p.options = append(p.options, guardedxrpc.WithLivePolicy(live))
	default:
		p.options = append(p.options, guardedxrpc.WithPolicyFile(p.path))
	}
	return p, nil
}

// connectAsOwner returns a client for batches that were sealed earlier. It judges each
// by the policy of its seal, as the flags and the account's own policy change that.
func (a *app) connectAsOwner(ctx context.Context, did syntax.DID) (*atclient.APIClient, error) {
	p, err := a.choosePolicy(did)
	if err != nil {
		return nil, err
	}
	return a.connect(ctx, did, append(p.options, guardedxrpc.WithSealedPolicy())...)
}

func (p *chosenPolicy) refine(cmd *cli.Command) error {
	if cmd.IsSet("expiry") {
		p.options = append(p.options, guardedxrpc.WithExpiry(cmd.Duration("expiry")))
	}
	if cmd.Bool("require-approval") {
		p.options = append(p.options, guardedxrpc.RequireApproval())
	}
	var errs []error
	if cmd.Bool("once-per-parent") {
		errs = append(errs, p.add(guards.OncePerParent{}, policies.Refuse))
	}
	for _, g := range []batchctx.Guard{
		guards.LengthSpread{Floor: cmd.Int("spread-floor"), Ratio: cmd.Float("spread-ratio")},
		guards.Loop{Max: cmd.Int("loop-max")},
	} {
		if !reflect.ValueOf(g).IsZero() {
			p.options = append(p.options, guardedxrpc.Tune(g))
			errs = append(errs, p.Tune(g))
		}
	}
	return errors.Join(append(errs, p.weaken(cmd))...)
}

// weaken applies --without and --observe.
func (p *chosenPolicy) weaken(cmd *cli.Command) error {
	named := map[string]bool{}
	for _, flag := range []string{"without", "observe"} {
		for _, arg := range cmd.StringSlice(flag) {
			key, reason, _ := strings.Cut(arg, "=")
			b, err := policies.Find(key)
			if err != nil {
				return err
			}
			name := b.Guard.Name()
			switch {
			case named[name]:
				return fmt.Errorf("--without and --observe name %q more than once", name)
			case flag == "observe" && (p.Mode(name) == policies.Off || p.Mode(name) == policies.Observe):
			case notBlank(reason) != nil:
				return fmt.Errorf("taking a guard out needs a reason, which is recorded: --%s '%s=REASON'", flag, key)
			case p.Remove(name, reason) != nil:
				return fmt.Errorf("%q is off already", name)
			default:
				p.options = append(p.options, guardedxrpc.WithoutGuard(name, reason))
			}
			named[name] = true
			if flag == "without" {
				continue
			}
			if err := p.add(b.Zero(), policies.Observe); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *chosenPolicy) add(g batchctx.Guard, mode policies.Mode) error {
	option := guardedxrpc.WithGuard(g)
	if mode == policies.Observe {
		option = guardedxrpc.Observe(g)
	}
	p.options = append(p.options, option)
	return p.Add(g, mode == policies.Observe)
}

// checkNoPolicyNearby returns an error if no policy is chosen although there is a
// file of one in the working directory or beside the ledger. Using that file
// unasked would be no safer: whoever can write there could loosen the guards.
func (a *app) checkNoPolicyNearby(chosen string) error {
	if chosen != "" && a.cmd.Bool("no-policy") {
		return badInput("give --policy or --no-policy, not both")
	}
	if chosen != "" || a.cmd.Bool("no-policy") {
		return nil
	}
	paths := []string{usualPolicyFile}
	if a.locate() == nil && !isDatabase(a.location) {
		paths = append(paths, filepath.Join(filepath.Dir(a.location), usualPolicyFile))
	}
	for _, path := range paths {
		if _, err := os.Lstat(path); err == nil {
			return badInput("there is a policy in %s, but no --policy names it. To use it, add --policy %[1]s; to do without, add --no-policy", path)
		}
	}
	return nil
}

// checkNoPolicyBefore returns an error if no policy is chosen for an account that
// was last served under one.
func (a *app) checkNoPolicyBefore(ctx context.Context, chosen string, account syntax.DID) error {
	if chosen != "" || a.cmd.Bool("no-policy") {
		return nil
	}
	path, err := a.ledger.Note(ctx, policies.ServedNote+account.String())
	switch {
	case err != nil || path == "":
		return err
	case path == policies.UnknownPath && a.cmd.Name == "send": // The ledger may be a Go agent's, which was never served.
		return nil
	case path == policies.UnknownPath:
		return badInput("before the ledger was upgraded this account's writes waited for approval, and no --policy says that they still do. " +
			"To go on so, add --policy FILE; to do without, add --no-policy")
	}
	return badInput("this account was last served under the policy in %s, and no --policy names it. To go on so, add --policy %[1]s; to do without, add --no-policy", path)
}

// notePolicy keeps the note that checkNoPolicyBefore reads. It is empty unless the
// policy has house rules or holds anything back.
func (a *app) notePolicy(ctx context.Context, account syntax.DID, live *policies.Live) {
	path := ""
	if rules, _ := live.Current().HouseRulesRecord(); rules != "" || live.Current().MayHold() {
		absolute, _ := filepath.Abs(live.Path()) // It is only for a message.
		path = cmp.Or(absolute, live.Path())
	}
	// A ledger that cannot take it cannot send either, and the owner must still reach the page.
	if err := a.ledger.SetNote(ctx, policies.ServedNote+account.String(), path); err != nil {
		a.warn("the ledger has no note of which policy is served: %v", err)
	}
}

// leftToAgent returns the refusing guards of a batch's seal that are Go code. This
// command can never have them, so only the agent can send the batch.
func leftToAgent(r ledgerfile.Receipt) []string {
	p, lacks, err := policies.Restore([]byte(r.Policy), nil)
	if err != nil {
		return nil // A send reports a policy that cannot be read.
	}
	return p.Refusing(lacks)
}

func (a *app) initPolicy(_ context.Context, cmd *cli.Command) error {
	path := cmp.Or(cmd.Args().First(), usualPolicyFile)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return badInput("%s exists already, and was left as it is; give another name", path)
	}
	if err != nil {
		return badInput("%w", err)
	}
	_, err = f.WriteString(policies.Recommended)
	if err = errors.Join(err, f.Close()); err != nil {
		// Half a policy would be read as a whole one that keeps more defaults.
		return errors.Join(err, os.Remove(path))
	}
	a.printResult(map[string]string{"policy": path},
		"Wrote %s. It applies only where it is named: --policy %[1]s, or guardedxrpc.WithPolicyFile(%[1]q).", path)
	return nil
}
