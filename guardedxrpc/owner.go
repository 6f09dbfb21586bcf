package guardedxrpc

import (
	"context"

	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/internal/undo"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Edit puts the owner's text in place of an unsent post's, reply's or message's.
// item counts from 0. It returns the receipt of a new batch, which by has
// approved, and sends nothing: [Resume] or [ResumeAll] does that. The old item
// becomes rejected, with the new batch as its ReplacedBy.
//
// The draft keeps all but its text, and its facets are made afresh. The other
// unsent posts of its thread move to the new batch too, approved or waiting as
// they were. The guards judge it under the policy that the old batch was sealed
// with, and if they refuse, nothing is recorded. A guard that is Go code, and that
// c lacks, is left to the program that sends. Repeating an edit changes nothing,
// and returns the same batch.
//
// Like approval, it is for the owner alone. Do not give it to a model as a tool.
func Edit(ctx context.Context, c lexutil.LexClient, batchID string, item int, by, text string) (ledgerfile.Receipt, error) {
	return EditWithReason(ctx, c, batchID, item, by, text, "")
}

// EditWithReason is [Edit] with a reason, which the agent can read in
// [ledgerfile.Ledger.Decisions].
func EditWithReason(ctx context.Context, c lexutil.LexClient, batchID string, item int, by, text, reason string) (ledgerfile.Receipt, error) {
	return sealAsOwner(ctx, c, func(s *session) (string, error) { return s.Edit(ctx, s.account, batchID, item, by, text, reason) })
}

// Answer makes the owner's own text a reply to a post, given its at:// URI, or a message
// in a conversation, given its ID. It returns the receipt of a batch that by has approved,
// and sends nothing: [Resume] or [ResumeAll] does that. The agent may then not answer that
// target itself, as after [ledgerfile.Ledger.Leave].
//
// c's guards judge the text, apart from once per parent, since the agent may have said
// that a person will answer. If they refuse, nothing is recorded.
//
// Like approval, it is for the owner alone. Do not give it to a model as a tool.
func Answer(ctx context.Context, c lexutil.LexClient, target, by, text string) (ledgerfile.Receipt, error) {
	return sealAsOwner(ctx, c, func(s *session) (string, error) { return s.Answer(ctx, s.account, target, by, text) })
}

func sealAsOwner(ctx context.Context, c lexutil.LexClient, seal func(*session) (batchID string, err error)) (ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.Receipt{}, err
	}
	id, err := seal(s)
	if err != nil {
		return ledgerfile.Receipt{}, err
	}
	return s.receipt(ctx, id)
}

// ListUndo says what [Undo] would delete and what it would leave, and deletes
// nothing. It first does as [Settle] does. Show the list to the owner, and then
// give Undo the list's Scope.
func ListUndo(ctx context.Context, c lexutil.LexClient, scope ledgerfile.UndoScope) (ledgerfile.UndoList, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.UndoList{}, err
	}
	return undo.List(ctx, s.Engine, s.account, scope)
}

// Undo deletes the posts, likes, reposts and follows that c's account created in
// scope, if they are still as the ledger sent them. It touches nothing else. by
// is recorded, and progress, which may be nil, is called as the work goes on.
//
// It works while the ledger is paused, and needs no approval. The rate guard does
// not hold it, but the write limits do: it deletes what they have room for, and
// then returns a [*HeldError]. Whatever the error, the list says what was deleted,
// and it is safe to call Undo again.
//
// Like approval, it is for the owner alone. Do not give it to a model as a tool.
func Undo(ctx context.Context, c lexutil.LexClient, scope ledgerfile.UndoScope, by string, progress func(done, total int)) (ledgerfile.UndoList, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.UndoList{}, err
	}
	if progress == nil {
		progress = func(int, int) {}
	}
	send := func(batchID string) (ledgerfile.Receipt, error) { return s.resume(ctx, batchID) }
	return undo.Do(ctx, s.Engine, s.account, scope, by, send, progress)
}
