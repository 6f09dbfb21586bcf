package command

import (
	"os"
	"path/filepath"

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
