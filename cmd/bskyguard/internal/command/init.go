package command

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/urfave/cli/v3"

	policies "github.com/bskyguard/bskyguard/internal/policy"
)

func (a *app) initCommand() *cli.Command {
	return &cli.Command{
		Name: "init", Usage: "write the recommended policy, by default to bskyguard.toml; never overwrites", ArgsUsage: "[FILE]", Action: a.initPolicy,
	}
}

func (a *app) initPolicy(_ context.Context, cmd *cli.Command) error {
	path := cmp.Or(cmd.Args().First(), usualPolicyFile)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return badInput("%s exists already, and was left as it is; give another name", path)
	} else if err != nil {
		return badInput("%w", err)
	}
	_, err = f.WriteString(policies.Recommended)
	if err = errors.Join(err, f.Close()); err != nil {
		// Half a policy would be read as a whole one that keeps more defaults.
		return errors.Join(err, os.Remove(path))
	}
	if a.json {
		a.printJSON(map[string]string{"policy": path})
	} else {
		a.print("Wrote %s. It applies only where it is named: --policy %[1]s, or guardedxrpc.WithPolicyFile(%[1]q).", path)
	}
	return nil
}
