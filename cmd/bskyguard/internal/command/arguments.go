package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// readArguments runs before every action. It reads the arguments by the command's
// ArgsUsage, in which one is needed unless it is in brackets, and "..." allows more.
func (a *app) readArguments(ctx context.Context, cmd *cli.Command) error {
	a.cmd = cmd
	usage := strings.Fields(cmd.ArgsUsage)
	needed := len(usage) - strings.Count(cmd.ArgsUsage, "[")
	if n := cmd.NArg(); n < needed || n > len(usage) && !strings.Contains(cmd.ArgsUsage, "...") {
		return badInput("usage: %s", strings.TrimSpace(cmd.FullName()+" [options] "+cmd.ArgsUsage))
	}
	if strings.Contains(cmd.ArgsUsage, "BATCH") {
		a.batch = cmd.Args().First()
		for _, arg := range cmd.Args().Tail() {
			n, err := strconv.Atoi(arg)
			if err != nil || n < 1 {
				return badInput("%q is not an item's number; items count from 1", arg)
			}
			a.items = append(a.items, n-1)
		}
	}
	if yes, asks := cmd.Value("yes").(bool); asks && a.json && !yes && !cmd.Bool("dry-run") {
		return badInput("with --json nobody can be asked; add --dry-run or --yes")
	}
	a.readSettings()
	if !cmd.Root().IsSet("account") {
		return nil
	}
	return a.chooseAccount(ctx, cmd.Root().String("account"))
}

func notBlank(s string) error {
	if strings.TrimSpace(s) == "" {
		return errors.New("it must not be blank")
	}
	return nil
}

func positive[T int | float64 | time.Duration](v T) error {
	if v > 0 {
		return nil
	}
	return errors.New("it must be more than 0")
}

// oneOf returns the validator of a flag that names a state.
func oneOf(states ...ledgerfile.State) func(string) error {
	return func(s string) error {
		if !slices.Contains(states, ledgerfile.State(s)) {
			return fmt.Errorf("the states are %s", plain.List(states))
		}
		return nil
	}
}

func reasonFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "reason", Usage: usage, Required: true, Validator: notBlank}
}

func waitFlag(usage string) cli.Flag {
	return &cli.DurationFlag{Name: "wait", Usage: usage, DefaultText: "no wait", Validator: positive[time.Duration]}
}

// confirmFlags are for a command that calls confirm.
func confirmFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "dry-run", Usage: "only say what would be done"},
		&cli.BoolFlag{Name: "yes", Usage: "do not ask"},
	}
}

func (a *app) byFlag() cli.Flag {
	f := &cli.StringFlag{Name: "by", Destination: &a.by, Usage: "the `NAME` of the person who decides", Validator: notBlank, Required: true}
	if u, err := user.Current(); err == nil {
		f.Value, f.DefaultText, f.Required = u.Username, "the user's login name", false
	}
	return f
}

func (a *app) limitFlags() []cli.Flag {
	points := func(name string, n *int, usage string) cli.Flag {
		return &cli.IntFlag{Name: name, Category: "Write limits", Value: *n, Destination: n, Validator: positive[int], Usage: usage}
	}
	return []cli.Flag{
		points("hourly-points", &a.hourlyPoints, "the server allows `N` points an hour"),
		points("daily-points", &a.dailyPoints, "the server allows `N` points a day"),
	}
}

func (a *app) ownerURLFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "owner-url", Usage: usage, Validator: func(s string) (err error) {
		if notBlank(s) == nil {
			a.ownerURL, err = serverURL("it", s, "https://guard.example.com")
		}
		return err
	}}
}

func (a *app) sinceFlag() cli.Flag {
	return timeFlag("since", "leave out what is older than", &a.since)
}

// timeFlag returns a flag that sets t to a time in the past.
func timeFlag(name, usage string, t *time.Time) *cli.StringFlag {
	return &cli.StringFlag{
		Name: name, Usage: usage + " `WHEN`: 90m, 24h, 7d, 2026-01-02 (UTC) or an RFC 3339 time",
		Validator: func(s string) (err error) {
			*t, err = parsePastTime(s)
			return err
		},
	}
}

func parsePastTime(s string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); err == nil && strings.HasSuffix(s, "d") {
		return time.Now().UTC().AddDate(0, 0, -int(days)), nil
	}
	if d, err := time.ParseDuration(s); err == nil && d >= 0 {
		return time.Now().UTC().Add(-d), nil
	}
	return time.Time{}, errors.New("it is not a duration such as 24h or 7d, a date such as 2026-01-02, or an RFC 3339 time")
}

// pairs reads a repeated flag of the form NAME=VALUE, in order.
func pairs(cmd *cli.Command, flag, form string) (all [][2]string, err error) {
	for _, arg := range cmd.StringSlice(flag) {
		name, value, _ := strings.Cut(arg, "=")
		if notBlank(name) != nil || notBlank(value) != nil {
			return nil, badInput("--%s takes %s, not %q", flag, form, arg)
		}
		all = append(all, [2]string{strings.TrimSpace(name), value})
	}
	return all, nil
}

// listenAddress takes an address with no host for loopback, where net.Listen would
// take it for every interface.
func listenAddress(flag, addr string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return "", badInput("--%s takes HOST:PORT or :PORT: %w", flag, err)
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// serverURL returns the URL in a setting, which may leave out https://.
func serverURL(setting, s, example string) (string, error) {
	s = strings.TrimSpace(s)
	if !strings.Contains(s, "://") {
		s = "https://" + s
	}
	u, err := url.Parse(s)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
		return "", badInput("%s must be a server's URL with no path, such as %s", setting, example)
	}
	return u.Scheme + "://" + strings.ToLower(u.Host), nil
}

// readInput gives read the file at path, or stdin if path is "-".
func readInput[T any](ctx context.Context, stdin io.Reader, path string, read func(io.Reader) (T, error)) (T, error) {
	return interruptible(ctx, func() (value T, err error) {
		r := stdin
		if path != "-" {
			f, err := os.Open(path)
			if err != nil {
				return value, badInput("%w", err)
			}
			defer f.Close()
			r = f
		}
		if value, err = read(r); err != nil {
			return value, badFile(path, err)
		}
		return value, nil
	})
}

func badFile(path string, err error) error {
	return badInput("%s cannot be used, so nothing was done:\n%w", inputName(path), err)
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
