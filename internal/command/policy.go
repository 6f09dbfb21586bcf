package command

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Bluesky's write limits, in points.
const (
	hourlyPoints = 5_000
	dailyPoints  = 35_000
)

// guardFlags choose the guards. None reads the environment: a variable that is
// left set must not loosen a later run.
func guardFlags() []cli.Flag {
	const category = "Guards"
	return []cli.Flag{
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
	const category = "Write limits"
	return append(guardFlags(),
		&cli.DurationFlag{Name: "wait", DefaultText: "no wait", Validator: positive[time.Duration],
			Usage: "wait up to `DURATION` for the owner to decide, then send what was approved"},
		&cli.IntFlag{Name: "hourly-points", Category: category, Value: hourlyPoints, Validator: positive[int], Usage: "the server allows `N` points an hour"},
		&cli.IntFlag{Name: "daily-points", Category: category, Value: dailyPoints, Validator: positive[int], Usage: "the server allows `N` points a day"},
	)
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

func guardOptions(cmd *cli.Command) ([]guardedxrpc.Option, error) {
	spread := guards.LengthSpread{Floor: cmd.Int("spread-floor"), Ratio: cmd.Float("spread-ratio")}
	loop := guards.Loop{Max: cmd.Int("loop-max")}
	if err := cmp.Or(spread.Validate(), loop.Validate()); err != nil {
		return nil, badInput("%w", err)
	}
	// The first of a name is the one that is found, thresholds and all.
	known := slices.Concat([]batchctx.Guard{spread, loop, guards.OncePerParent{}}, guards.Defaults(), guards.Lints())

	once, inForce := guards.OncePerParent{}, guards.Defaults()
	opts := []guardedxrpc.Option{guardedxrpc.WithGuard(spread), guardedxrpc.WithGuard(loop)}
	if cmd.Bool("once-per-parent") {
		inForce, opts = append(inForce, once), append(opts, guardedxrpc.WithGuard(once))
	}
	named := map[string]bool{}
	for _, flag := range []string{"without", "observe"} {
		for _, arg := range cmd.StringSlice(flag) {
			name, reason, _ := strings.Cut(arg, "=")
			g, err := findGuard(known, strings.TrimSpace(name))
			if err != nil {
				return nil, err
			}
			enforced := slices.ContainsFunc(inForce, func(other batchctx.Guard) bool { return other.Name() == g.Name() })
			switch {
			case named[g.Name()]:
				return nil, badInput("--without and --observe name %q more than once", g.Name())
			case flag == "observe" && !enforced:
			case notBlank(reason) != nil:
				return nil, badInput("taking a guard out needs a reason, which is recorded: --%s '%s=REASON'", flag, name)
			case g.Name() == once.Name() && !enforced:
				return nil, badInput("%q is off already", g.Name())
			default:
				opts = append(opts, guardedxrpc.WithoutGuard(g.Name(), reason))
			}
			if named[g.Name()] = true; flag == "observe" {
				opts = append(opts, guardedxrpc.Observe(g))
			}
		}
	}
	return opts, nil
}

// findGuard takes known-bot for "known bot", which spares the shell's quotes.
func findGuard(known []batchctx.Guard, name string) (batchctx.Guard, error) {
	hyphens := strings.NewReplacer(" ", "-", "_", "-")
	var names []string
	for _, g := range known {
		if names = append(names, hyphens.Replace(g.Name())); strings.EqualFold(names[len(names)-1], hyphens.Replace(name)) {
			return g, nil
		}
	}
	slices.Sort(names)
	return nil, badInput("there is no guard %q; there are %s", name, plain.List(slices.Compact(names)))
}
