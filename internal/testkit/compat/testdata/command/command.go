// Package command stands in for the internal package that the test of 0.1's
// approval example imported to get a bskyguard command. No program outside the
// module could import that one, and it has moved.
package command

import (
	"fmt"
	"os"
	"os/exec"
)

// Main runs the command that $BSKYGUARD_TEST_COMMAND names, and returns its exit code.
func Main() int {
	cmd := exec.Command(os.Getenv("BSKYGUARD_TEST_COMMAND"), os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return cmd.ProcessState.ExitCode()
}
