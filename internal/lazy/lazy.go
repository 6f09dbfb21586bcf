// Package lazy puts off compiling a regular expression until it is used, so that a
// program pays at its start for none of them.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp returns a function that returns expr compiled. It is safe for concurrent use.
func Regexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
