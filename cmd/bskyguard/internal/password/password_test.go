package password_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

func TestGuessingIsSlowedAndTheRightPasswordStillWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := password.NewChecker(password.ForAgent("did:web:shop.test", "right"))
		took := func(given string, want bool) time.Duration {
			start := time.Now()
			assert.Equal(t, want, c.Check(given), given)
			return time.Since(start)
		}
		for _, slip := range []string{"Right", "right ", ""} {
			assert.Zero(t, took("right", true))
			assert.Zero(t, took(slip, false))
		}
		assert.Equal(t, 125*time.Millisecond, took("wrong", false))

		var guessers sync.WaitGroup
		for range 1000 {
			guessers.Go(func() { c.Check("wrong") })
		}
		synctest.Wait()
		assert.Equal(t, time.Second, took("right", true), "it does not queue behind the guesses")
		assert.Equal(t, time.Second, took("wrong", false), "and does not end the slowing")
		guessers.Wait()

		time.Sleep(time.Minute)
		assert.Zero(t, took("right", true))
	})
}

func TestAnEmptyPasswordOpensNothing(t *testing.T) {
	assert.False(t, password.Matches(password.Hash(""), ""))
}
