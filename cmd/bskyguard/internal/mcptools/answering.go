package mcptools

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/secret"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// This file has the tools with which a model answers, and learns what came of it.

type itemsInput struct {
	Items []jsontext.Value `json:"items"`
}

func (s *Server) readItems(in itemsInput) ([]batchctx.Item, error) {
	p, err := plan.FromRows(in.Items, s.Policy.Current().Timezone)
	if err != nil {
		return nil, fmt.Errorf("NOT SENT: \"items\" cannot be used (line 1 is the first row):\n%w", err)
	}
	return p.Items, nil
}

// notSent words the error of a call that came to no batch.
func notSent(err error) error {
	return errors.New("NOT SENT: " + strings.TrimPrefix(err.Error(), "bskyguard: "))
}

type checkOutput struct {
	Refused    bool                   `json:"refused"`
	Items      []guardedxrpc.Prospect `json:"items,omitempty"`      // what send would do with each: ready means that it would go at once
	Violations []batchctx.Violation   `json:"violations,omitempty"` // why send would refuse; items count from 0
	Lints      []batchctx.Violation   `json:"lints,omitempty"`      // advice that stops nothing
}

func (s *Server) check(ctx context.Context, in itemsInput, said *summary) (out checkOutput, err error) {
	items, err := s.readItems(in)
	if err != nil {
		return out, err
	}
	forecast, err := guardedxrpc.DryRun(ctx, s.Client, items...)
	out.Items, out.Violations = forecast.Items, violationsOf(err)
	out.Refused, said.failed = out.Violations != nil, err != nil
	switch {
	case out.Refused:
		said.say(notSent(err).Error())
	case err != nil:
		return out, notSent(err)
	default:
		said.say("NOT SENT: this was only a check, and the guards pass it.")
	}
	for _, item := range out.Items {
		said.say(fmt.Sprintf("%d. %s: %s.", item.Index+1, item.Kind, item))
	}
	for _, r := range forecast.Results {
		if r.Observed {
			out.Lints = append(out.Lints, forModel(r.Violations)...)
		}
	}
	for _, v := range out.Lints {
		said.say(plain.Line("Advice, which stops nothing: " + v.String()))
	}
	_, err = s.sayIfPaused(ctx, said)
	return out, err
}

func (s *Server) sayIfPaused(ctx context.Context, to *summary) (isPaused bool, _ error) {
	pause, err := s.Ledger.PausedFor(ctx, s.account)
	if pause != nil {
		to.say("The owner has paused all writes, so nothing can be sent now.")
	}
	return pause != nil, err
}

type sendOutput struct {
	ledgerfile.Receipt
	Violations []batchctx.Violation `json:"violations,omitempty"` // why the batch was refused; items count from 0
}

func (s *Server) send(ctx context.Context, in itemsInput, said *summary) (out sendOutput, err error) {
	items, err := s.readItems(in)
	if err != nil {
		return out, err
	}
	if out.Receipt, err = guardedxrpc.Send(ctx, s.Client, items...); out.Batch == "" {
		return out, notSent(err)
	}

	said.say(out.String())
	if out.Count(ledgerfile.Refused) > 0 {
		out.Violations = violationsOf(err)
		said.say("Redraft what was refused, and send it as a new batch. If it cannot be put right, skip what it answers.")
	}
	waiting := out.Count(ledgerfile.AwaitingApproval) + out.Count(ledgerfile.Scheduled)
	if waiting > 0 {
		said.say("What awaits approval or is scheduled goes out by itself once it is approved and due. Do not send it again.")
	}
	if out.Count(ledgerfile.Unknown) > 0 {
		said.say("What is unknown may have been published. Do not write it anew; ask status in a minute or two.")
	}
	if out.Count(ledgerfile.Ready)+out.Count(ledgerfile.Failed) > 0 && err != nil {
		said.say(err.Error())
		said.say("What is ready or failed will not go out by itself. Send only those items again, later.")
	}
	said.failed = err != nil && out.Count(ledgerfile.Sent)+waiting < len(out.Items)
	return out, nil
}

func violationsOf(err error) []batchctx.Violation {
	if refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
		return forModel(refusal.Violations)
	}
	return nil
}

// forModel leaves out what a finding says only to the owner.
func forModel(violations []batchctx.Violation) (all []batchctx.Violation) {
	for _, v := range violations {
		v.Owner, v.Marks = nil, nil
		all = append(all, v)
	}
	return all
}

type statusInput struct {
	Batch string `json:"batch,omitempty" jsonschema:"the ID that send returned"`
}

type statusOutput struct {
	Batches []ledgerfile.Receipt `json:"batches"`           // oldest first
	LeftOut int                  `json:"leftOut,omitempty"` // how many older batches are not shown
	Paused  bool                 `json:"paused"`            // the owner has stopped all writes
}

func (s *Server) status(ctx context.Context, in statusInput, said *summary) (out statusOutput, err error) {
	all, err := s.batches(ctx, strings.TrimSpace(in.Batch))
	if err != nil {
		return out, err
	}
	out.LeftOut = max(len(all)-maxListed, 0)
	out.Batches = all[out.LeftOut:]
	for _, r := range out.Batches {
		if err := s.Ledger.MarkDeleted(ctx, r); err != nil {
			return out, err
		}
		said.say(r.String())
	}
	out.Paused, err = s.sayIfPaused(ctx, said)
	return out, err
}

// batches returns the account's batch with an ID, and the owner's edits of it. With none, it returns
// those that need nothing more of the model and are not yet known to be sent, oldest first.
func (s *Server) batches(ctx context.Context, id string) ([]ledgerfile.Receipt, error) {
	if id != "" {
		r, err := s.Ledger.Receipt(ctx, id)
		if err == nil && r.Account != s.account {
			err = fmt.Errorf("batch %q: %w", id, ledgerfile.ErrNoBatch) // A ledger can serve several accounts.
		}
		return s.withEdits(ctx, nil, r), err
	}
	pending, pendingErr := s.Ledger.Pending(ctx)
	scheduled, scheduledErr := s.Ledger.Scheduled(ctx)
	approved, approvedErr := s.Ledger.Approved(ctx, s.account)
	unsettled, unsettledErr := s.Ledger.Unsettled(ctx)
	all := append([]ledgerfile.Receipt{}, slices.Concat(pending, scheduled, approved, unsettled)...)
	all = slices.DeleteFunc(all, func(r ledgerfile.Receipt) bool { return r.Account != s.account })
	slices.SortFunc(all, func(a, b ledgerfile.Receipt) int { return strings.Compare(a.Batch, b.Batch) }) // An ID begins with its time.
	all = slices.CompactFunc(all, func(a, b ledgerfile.Receipt) bool { return a.Batch == b.Batch })
	return all, errors.Join(pendingErr, scheduledErr, approvedErr, unsettledErr)
}

// withEdits appends r to all, and then the batches that took the place of its items. One
// that cannot be read, such as an archived one, is left out, and r still names it.
func (s *Server) withEdits(ctx context.Context, all []ledgerfile.Receipt, r ledgerfile.Receipt) []ledgerfile.Receipt {
	all = append(all, r)
	for _, it := range r.Items {
		if it.ReplacedBy == "" || slices.ContainsFunc(all, func(listed ledgerfile.Receipt) bool { return listed.Batch == it.ReplacedBy }) {
			continue
		}
		if edit, err := s.Ledger.Receipt(ctx, it.ReplacedBy); err == nil {
			all = s.withEdits(ctx, all, edit)
		}
	}
	return all
}

// maxSkipBytes bounds what one skip adds to the ledger.
const maxSkipBytes = 4096

type skipInput struct {
	Target string `json:"target" jsonschema:"the post's at:// URI, or the conversation's ID"`
	Reason string `json:"reason" jsonschema:"why it gets no answer, in a sentence"`
	Ask    bool   `json:"ask,omitempty" jsonschema:"ask for a person to deal with it"`
	Bot    string `json:"bot,omitempty" jsonschema:"the DID or handle of an account to mark as a bot"`
}

// skip returns its input as it was recorded.
func (s *Server) skip(ctx context.Context, in skipInput, _ *summary) (_ skipInput, err error) {
	if size := len(in.Target) + len(in.Reason); size > maxSkipBytes {
		return in, fmt.Errorf("the target and the reason are %d bytes and the limit is %d; shorten the reason", size, maxSkipBytes)
	}
	secrets := secret.NewFinder(true, s.Secrets(ctx))
	in.Reason = secrets.Blank(in.Reason)
	if in.Target, err = s.targetOf(ctx, secrets.Blank(in.Target), in.Ask); err != nil {
		return in, fmt.Errorf("nothing was skipped; give the uri or the convo of an entry as target: %w", err)
	}
	if in.Bot != "" {
		if in.Bot, err = s.resolve(ctx, in.Bot); err != nil {
			return in, err
		}
	}
	return in, s.Ledger.RecordSkip(ctx, ledgerfile.Skip{Account: s.account, Target: in.Target, Reason: in.Reason, Ask: in.Ask, Bot: syntax.DID(in.Bot)})
}

// targetOf spells a post or a conversation as notifications does, however the model named it.
// A post need only be there if it is for the owner, so that one which is listed but gone can be closed.
func (s *Server) targetOf(ctx context.Context, named string, isForOwner bool) (string, error) {
	if id := strings.TrimPrefix(strings.TrimSpace(named), "https://bsky.app/messages/"); !strings.Contains(id, "/") {
		return id, s.askChat(ctx, "chat.bsky.convo.getConvo", map[string]any{"convoId": id}, nil)
	}
	uri, err := compose.TargetURI(named)
	author := uri.Authority().String()
	if err == nil && !uri.Authority().IsDID() {
		author, err = s.resolve(ctx, author)
	}
	if err == nil && isForOwner {
		address := map[string]any{"repo": author, "collection": "app.bsky.feed.post", "rkey": uri.RecordKey().String()}
		missing, ok := errors.AsType[*atclient.APIError](s.Client.Get(ctx, "com.atproto.repo.getRecord", address, nil))
		if ok && missing.StatusCode == http.StatusBadRequest {
			err = missing
		}
	}
	return "at://" + author + "/" + uri.Path(), err
}

func (s *Server) resolve(ctx context.Context, account string) (did string, _ error) {
	verdict, err := guardedxrpc.KnownBot(ctx, s.Client, account)
	if verdict.DID != "" { // It does not matter if its profile could not be read.
		return verdict.DID.String(), nil
	}
	return "", err
}

func (s *Server) rules(context.Context, struct{}, *summary) (map[string][]string, error) {
	rules, err := guardedxrpc.Rules(s.Client)
	return map[string][]string{"rules": rules}, err
}

type decisionsInput struct {
	Since string `json:"since,omitempty" jsonschema:"leave out those before this time, such as 2027-01-31T09:00:00Z"`
	Limit int    `json:"limit,omitempty" jsonschema:"how many, from 1 to 100; the default is 25"`
}

type decisionsOutput struct {
	Decisions []ledgerfile.Decision `json:"decisions"`
	HasOlder  bool                  `json:"hasOlder,omitempty"` // the limit left some out
}

func (s *Server) decisions(ctx context.Context, in decisionsInput, _ *summary) (out decisionsOutput, err error) {
	limit, err := limitOf(in.Limit)
	if err != nil {
		return out, err
	}
	var since time.Time
	if text := strings.TrimSpace(in.Since); text != "" {
		if since, err = time.Parse(time.RFC3339, text); err != nil {
			return out, fmt.Errorf("since is %.40q, and must be a time with its zone, such as 2027-01-31T09:00:00Z", text)
		}
	}
	all, err := s.Ledger.Decisions(ctx, s.account, since, limit+1)
	out.Decisions, out.HasOlder = append([]ledgerfile.Decision{}, all[:min(len(all), limit)]...), len(all) > limit
	return out, err
}
