package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// senderGrace is how long another sender's attempt is left to get its
	// answer, before that sender is taken to have died.
	senderGrace = 3 * time.Second
	senderPoll  = 10 * time.Millisecond
)

// A write is a Call, with how far it has come.
type write struct {
	Call
	account syntax.DID
	keys    []string       // of the request's operations
	seal    *journal.Entry // AutoSeal's batch, until it is recorded
	matches matches        // as of the latest decision
	learnt  learnt
	// lacksCode is set if the batch's seal names a guard that this client lacks.
	lacksCode error
	// remote is nil for a caller in this process.
	remote *remote

	// attended reports whether a call in this process is waiting for a claim,
	// and attending ends this call's own wait for each.
	attended  func(claim string) bool
	attending map[string]func()

	attempts int // made by this call
	retries  int // of those, how many repeated one that failed
}

// learnt is what a call has found out that is not in the ledger.
type learnt struct {
	repeatable map[string]*journal.Claim    // as they stood when the call began
	waited     map[string]time.Duration     // for another sender's answer, by claim
	searches   map[string]evidence          // by claim
	twins      map[string]bool              // whether each still exists, by URI
	uploaded   map[int]bool                 // the items whose blobs the PDS has been given
	latest     map[string]*operation.Result // message, by conversation; for the next attempt
	facts      *facts                       // for the next attempt
}

// An action is one kind of I/O that a decision can ask for.
type action int

const (
	answer        action = iota // every operation is stored, so give the caller the results
	waitForSender               // the claim's sender has no answer yet
	search                      // look on the platform for what the claim would have stored
	checkTwin                   // ask whether an identical reply is still there
	upload                      // give the PDS the blobs that the attempt names
	gather                      // fetch the facts that the guards need for the attempt
	deliver                     // send the attempt under the claim
)

// A step is what to do next with a write. To give up, a decision returns an
// error in its place.
type step struct {
	action  action
	claim   *journal.Claim
	twin    string // its URI
	attempt attempt
}

// decide appends to tx what must be recorded, and returns the next step. It
// starts from the ledger each time, so it does not matter what other senders did
// while the lock was released.
func (w *write) decide(tx *journal.Tx, s *Settings, newID func() string) (step, error) {
	if w.learnt.repeatable == nil {
		w.noteRepeatable(tx)
	}
	b, err := w.openBatch(tx)
	if err != nil {
		return step{}, err
	}
	if err := w.match(b); err != nil {
		return step{}, err
	}

	facts := w.learnt.facts
	w.learnt.facts = nil // Facts serve only the decision right after they were fetched.
	next, err := w.next(tx.Now)
	if err != nil || next.action != gather {
		return next, err
	}
	if next.attempt, err = w.planAttempt(b, next.claim, newID); err != nil {
		return step{}, err
	}
	if err := s.maySend(b, next.attempt); err != nil {
		return step{}, err
	}
	if w.mustUpload(next.attempt, tx.Now) {
		next.action = upload
		return next, nil
	}
	next.attempt.needs = s.Policy.Needs(tx, b.Batch)
	found, known := facts.about(next.attempt)
	if !known {
		return next, nil
	}
	next.action = deliver
	next.claim, err = s.admit(b, next.attempt, found, newID)
	return next, err
}

// next chooses a step from where the items stand. First it clears up every doubt
// whether an earlier send has done what is asked. Only then does it turn to
// sending, where a claim that stored nothing goes again before anything new.
func (w *write) next(now time.Time) (step, error) {
	if w.matches.all(journal.Sent) {
		return step{action: answer}, nil
	}
	var again *journal.Claim
	for _, m := range w.matches {
		switch {
		case m.equal != nil:
			return step{action: waitForSender, claim: m.equal}, nil
		case m.deletes != nil && w.learnt.searches[m.deletes.ID].attempts == 0:
			// Once it is deleted, nothing could show that it was ever stored.
			return step{action: search, claim: m.deletes}, nil
		case m.twin != "":
			return step{action: checkTwin, twin: m.twin}, nil
		case m.state != journal.Unknown:
			continue
		case m.claim == nil:
			return step{}, outcomeUnknown(w.Batch, fmt.Errorf("a repair set aside rows about item %d; a person must resolve it", m.item+1))
		}
		// A search says nothing of an attempt that was made after it.
		found := w.learnt.searches[m.claim.ID]
		switch current := found.attempts == m.claim.Attempts; {
		case current && found.absent:
			again = cmp.Or(again, m.claim)
		case current:
			return step{}, outcomeUnknown(w.Batch, found.doubt)
		case w.stillWaiting(m.claim, now):
			return step{action: waitForSender, claim: m.claim}, nil
		default:
			return step{action: search, claim: m.claim}, nil
		}
	}

	switch {
	case w.OneAttempt && w.attempts > 0:
		return step{}, Unavailable(errors.New("the rest needs a new OAuth proof; make the call again"))
	case again != nil && w.Part.unknown && len(creates(again)) == 0:
		return step{}, outcomeUnknown(w.Batch, errors.New("the platform does not show the change, and Resume never repeats a put or a delete; a person can resolve it"))
	}
	return step{action: gather, claim: again}, nil
}
