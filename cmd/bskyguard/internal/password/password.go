// Package password checks a password that arrives over the network, and limits guessing.
package password

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const (
	freeMistakes = 3
	firstWait    = 125 * time.Millisecond
	longestWait  = time.Second
	forgetAfter  = time.Minute
)

// An Agent is all that a gateway needs of the agent's password. Neither field gives
// the password away if it was made by [Generate].
type Agent struct {
	Hash string `json:"hash"`
	// TokenKey signs the agent's tokens, in hex. So they outlast a restart, work on every
	// gateway that has the same password, and all end when that is changed.
	TokenKey string `json:"tokenKey"`
	// Chosen is set if a person may have chosen the password, so that it could be guessed.
	Chosen bool `json:"-"`
}

// Generate makes a password for an account's agent. The secret guard knows its prefix.
func Generate(account syntax.DID) (string, Agent) {
	password := "bskyguard_" + rand.Text()
	agent := ForAgent(account, password)
	agent.Chosen = false
	return password, agent
}

// ForAgent returns the Agent of a password that the owner gave.
func ForAgent(account syntax.DID, password string) Agent {
	key, _ := pbkdf2.Key(sha256.New, password, []byte("bskyguard gateway "+account), 100_000, sha256.Size) // It fails only for a length that is out of range.
	return Agent{Hash: Hash(password), TokenKey: fmt.Sprintf("%x", key), Chosen: true}
}

// Hash returns what [Matches] compares with.
func Hash(password string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(password))) }

// Matches reports whether given is the password with a hash. An empty one never is.
func Matches(hash, given string) bool {
	return subtle.ConstantTimeCompare([]byte(Hash(given)), []byte(hash)) == 1 && given != ""
}

// A Checker knows an agent's password. It is safe for concurrent use.
type Checker struct {
	agent Agent

	mu       sync.Mutex
	mistakes int
	latest   time.Time // of the mistakes
}

// NewChecker returns the Checker of an agent.
func NewChecker(agent Agent) *Checker { return &Checker{agent: agent} }

// Check reports whether given is the password. It never refuses the right one, which an
// MCP client sends with every call, so no guesser can shut the agent out.
//
// After a few wrong passwords every check takes longer, up to a second, until a
// minute has passed without one. If the password could be guessed, the right one waits
// just as long, or a guesser would know from the first moment of silence that it had
// missed. The wait takes no context, so that hanging up frees no connection for the
// next guess.
func (c *Checker) Check(given string) bool {
	right := Matches(c.agent.Hash, given)
	if wait := c.note(right); !right || c.agent.Chosen {
		time.Sleep(wait)
	}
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
