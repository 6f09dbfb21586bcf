package migrate

import (
	"errors"
	"fmt"
	"os"
)

// An archive is a file that 0.2's compact moved rows to. It is an old ledger
// itself, and is upgraded when something opens it.
//
// Compact announced it in the ledger, wrote it under its pending name, confirmed
// it as it took the rows out of the ledger, and then gave it its name.
type archive struct{ path, id string }

func (a archive) pending() string { return a.path + "." + a.id + ".pending" }

// TidyArchives finishes or takes back what a killed compact left, which this
// release would not find. It must come before the new ledger takes effect.
func (u *Upgrade) TidyArchives() error {
	for a, isConfirmed := range u.archives {
		if _, err := os.Lstat(a.pending()); err != nil {
			continue // Nothing was left, or not on this machine.
		}
		if !isConfirmed { // The ledger still has its rows.
			if err := os.Remove(a.pending()); err != nil {
				return err
			}
			continue
		}
		if _, err := os.Lstat(a.path); err == nil {
			return fmt.Errorf("the archive in %s cannot be given its name: move %s out of the way", a.pending(), a.path)
		}
		if err := errors.Join(os.Rename(a.pending(), a.path), syncDir(a.path)); err != nil {
			return err
		}
	}
	return nil
}
