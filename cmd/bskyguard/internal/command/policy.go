package command

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	policies "github.com/bskyguard/bskyguard/internal/policy"
)

// Bluesky's write limits, in points.
const (
	hourlyPoints = 5_000
	dailyPoints  = 35_000
)

func policyFlag() cli.Flag {
	return &cli.StringFlag{Name: "policy", Category: "Guards", Validator: notBlank, OnlyOnce: true,
		Usage: "take the policy from a TOML `FILE`, such as the one that init writes"}
}

// guardFlags choose the guards. None reads the environment: a variable that is
// left set must not loosen a later run.
func guardFlags() []cli.Flag {
	const category = "Guards"
	return []cli.Flag{
		policyFlag(),
		&cli.BoolFlag{Name: "once-per-parent", Category: category, Usage: "refuse a second reply to one post"},
		&cli.IntFlag{Name: "spread-floor", Category: category, DefaultText: "150", Validator: positive[int],
			Usage: "length spread passes a batch with a text of `N` graphemes or fewer"},
		&cli.FloatFlag{Name: "spread-ratio", Category: category, DefaultText: "2", Validator: positive[float64],
			Usage: "length spread passes a batch whose longest text is `R` times its shortest"},
		&cli.IntFlag{Name: "loop-max", Category: category, DefaultText: "30", Validator: positive[int],
			Usage: "allow `N` texts to one person in an hour"},
		&cli.StringSliceFlag{Name: "observe", Category: category,
			Usage: "let a guard refuse nothing but record what it finds, as `GUARD=REASON`; one that is off needs no reason"},
		&cli.StringSliceFlag{Name: "without", Category: category, Usage: "remove a guard, as `GUARD=REASON`"},
	}
}

// sendingFlags are for the commands that write.
func sendingFlags() []cli.Flag {
	return append(append(guardFlags(), limitFlags()...),
		&cli.DurationFlag{Name: "wait", DefaultText: "no wait", Validator: positive[time.Duration],
			Usage: "wait up to `DURATION` for the owner to decide, then send what was approved"},
	)
}

func limitFlags() []cli.Flag {
	const category = "Write limits"
	return []cli.Flag{
		&cli.IntFlag{Name: "hourly-points", Category: category, Value: hourlyPoints, Validator: positive[int], Usage: "the server allows `N` points an hour"},
		&cli.IntFlag{Name: "daily-points", Category: category, Value: dailyPoints, Validator: positive[int], Usage: "the server allows `N` points a day"},
	}
}

func positive[T int | float64 | time.Duration](v T) error {
	if v > 0 {
		return nil
	}
	return errors.New("it must be more than 0")
}

// policy returns the options that cmd's flags ask for.
func policy(cmd *cli.Command) ([]guardedxrpc.Option, error) {
	opts, err := guardOptions(cmd)
	if cmd.IsSet("hourly-points") || cmd.IsSet("daily-points") {
		opts = append(opts, guardedxrpc.WithWriteLimits(cmd.Int("hourly-points"), cmd.Int("daily-points")))
	}
	if cmd.IsSet("expiry") {
		opts = append(opts, guardedxrpc.WithExpiry(cmd.Duration("expiry")))
	}
	if cmd.Bool("require-approval") {
		opts = append(opts, guardedxrpc.RequireApproval())
	}
	return opts, err
}

// guardOptions returns the options for --policy and for the flags that refine it.
func guardOptions(cmd *cli.Command) (opts []guardedxrpc.Option, err error) {
	// p follows the options, so that a bad flag is reported before a login.
	p, err := filePolicy(cmd)
	if err != nil {
		return nil, err
	}
	if cmd.IsSet("policy") {
		opts = append(opts, guardedxrpc.WithPolicyFile(cmd.String("policy")))
	}
	set := func(g batchctx.Guard, mode policies.Mode) {
		option := guardedxrpc.WithGuard(g)
		if mode == policies.Observe {
			option = guardedxrpc.Observe(g)
		}
		opts, err = append(opts, option), cmp.Or(err, p.Add(g, mode == policies.Observe))
	}
	if cmd.Bool("once-per-parent") {
		set(guards.OncePerParent{}, policies.Refuse)
	}
	tuned := map[string]batchctx.Guard{}
	for _, g := range []batchctx.Guard{
		guards.LengthSpread{Floor: cmd.Int("spread-floor"), Ratio: cmd.Float("spread-ratio")},
		guards.Loop{Max: cmd.Int("loop-max")},
	} {
		// A threshold leaves its guard in the mode that the file gave it.
		if mode := p.Mode(g.Name()); !reflect.ValueOf(g).IsZero() && mode != policies.Off {
			tuned[g.Name()] = g
			set(g, mode)
		}
	}
	named := map[string]bool{}
	for _, flag := range []string{"without", "observe"} {
		for _, arg := range cmd.StringSlice(flag) {
			key, reason, _ := strings.Cut(arg, "=")
			b, notFound := policies.Find(key)
			if notFound != nil {
				return nil, badInput("%w", notFound)
			}
			name := b.Guard.Name()
			switch {
			case named[name]:
				return nil, badInput("--without and --observe name %q more than once", name)
			case flag == "observe" && p.Mode(name) != policies.Refuse:
			case notBlank(reason) != nil:
				return nil, badInput("taking a guard out needs a reason, which is recorded: --%s '%s=REASON'", flag, key)
			case p.Remove(name, reason) != nil:
				return nil, badInput("%q is off already", name)
			default:
				opts = append(opts, guardedxrpc.WithoutGuard(name, reason))
			}
			if named[name] = true; flag == "observe" {
				set(cmp.Or(tuned[name], b.Zero()), policies.Observe)
			}
		}
	}
	if err != nil {
		return nil, badInput("%w", err)
	}
	return opts, nil
}

// filePolicy returns the policy in cmd's --policy, before any flag refines it.
func filePolicy(cmd *cli.Command) (*policies.Policy, error) {
	if !cmd.IsSet("policy") {
		return policies.Default(), nil
	}
	p, err := policies.ReadFile(cmd.String("policy"))
	if err != nil {
		return nil, badInput("%w", err)
	}
	return p, nil
}
