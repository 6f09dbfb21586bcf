// Package password checks a password that arrives over the network, and slows
// down guessing.
package password

import (
	"crypto/sha256"
	"crypto/subtle"
	"sync"
	"time"
)

const (
	freeMistakes = 3
	firstWait    = 125 * time.Millisecond
	longestWait  = time.Second
	forgetAfter  = time.Minute
)

// A Checker knows one password. It is safe for concurrent use.
type Checker struct {
	hash [sha256.Size]byte

	mu       sync.Mutex
	mistakes int
	latest   time.Time // of the mistakes
}

// NewChecker returns the Checker of password.
func NewChecker(password string) *Checker { return &Checker{hash: sha256.Sum256([]byte(password))} }

// Check reports whether given is the password. An empty one never is.
//
// After a few wrong passwords every check takes longer, up to a second, until a
// minute has passed without one. The right password waits just as long, or a
// guesser would know from the first moment of silence that it had missed. But it
// is never refused, and never queues behind the wrong ones. The wait takes no
// context, so that hanging up frees no connection for the next guess.
func (c *Checker) Check(given string) bool {
	hash := sha256.Sum256([]byte(given))
	right := subtle.ConstantTimeCompare(hash[:], c.hash[:]) == 1 && given != ""
	time.Sleep(c.note(right))
	return right
}

// note counts a check, and returns the wait that the mistakes before it call for.
func (c *Checker) note(right bool) (wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.latest) > forgetAfter {
		c.mistakes = 0
	}
	if over := c.mistakes - freeMistakes; over >= 0 {
		wait = min(firstWait<<min(over, 10), longestWait)
	}
	if !right {
		c.mistakes, c.latest = c.mistakes+1, time.Now()
	}
	return wait
}
