package ledgerfile

import (
	"context"
	"errors"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A Skip is a reply that the agent chose not to write.
type Skip struct {
	Target string // the post or conversation that was left unanswered
	Reason string
	// Bot, if set, is the account whose being a bot was the reason.
	Bot    syntax.DID
	Labels map[string]string

	_ struct{}
}

// RecordSkip records s and, if s.Bot is set, a bot verdict with the same
// reason. Target and Reason must not be blank.
func (l *Ledger) RecordSkip(ctx context.Context, s Skip) error {
	if err := errors.Join(required("the target of a skip", s.Target), required("the reason for a skip", s.Reason), journal.CheckLabels(s.Labels)); err != nil {
		return err
	}
	skip := journal.Entry{Type: journal.TypeSkip, Target: s.Target, DID: s.Bot, Labels: s.Labels, Reason: s.Reason}
	if s.Bot == "" {
		return l.journal().Append(ctx, skip)
	}
	if err := checkVerdict(s.Bot, s.Reason); err != nil {
		return err
	}
	// The verdict goes first: after a crash it is the one that must be there.
	return l.journal().Append(ctx, journal.Entry{Type: journal.TypeBot, DID: s.Bot, Reason: s.Reason}, skip)
}
