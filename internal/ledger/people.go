package ledger

import (
	"cmp"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// VerdictOn returns the ledger's latest verdict on did, if it has one.
func (tx *Tx) VerdictOn(did syntax.DID) (_ batchctx.Verdict, found bool, _ error) {
	verdicts, err := tx.verdicts(`v.did = $1`, did)
	if len(verdicts) == 0 {
		return batchctx.Verdict{DID: did}, false, err
	}
	return verdicts[0], true, nil
}

// AllBots returns the standing bot verdicts, by DID.
func (tx *Tx) AllBots() ([]batchctx.Verdict, error) { return tx.verdicts(`v.marks > 0`) }

func (tx *Tx) verdicts(where string, args ...any) (verdicts []batchctx.Verdict, _ error) {
	rows, err := tx.query(`SELECT v.seq, e.checksum, e.body, v.marks FROM guard_verdicts v LEFT JOIN guard_entries e ON e.seq = v.seq WHERE `+where, args...)
	for _, r := range rows {
		e, err := ReadEntry(r)
		if err != nil {
			return nil, tx.fail(err)
		}
		verdicts = append(verdicts, batchctx.Verdict{DID: e.DID, Bot: e.Type == TypeBot, Count: int(r.Int(3)), Reason: e.Reason, At: e.At.UTC()})
	}
	slices.SortFunc(verdicts, func(a, b batchctx.Verdict) int { return cmp.Compare(a.DID, b.DID) })
	return verdicts, err
}

// OptOutOf returns did's standing opt-out, if it has one.
func (tx *Tx) OptOutOf(did syntax.DID) (_ batchctx.OptOut, found bool, _ error) {
	optOuts, err := tx.optOuts(`o.did = $1`, did)
	if len(optOuts) == 0 {
		return batchctx.OptOut{}, false, err
	}
	return optOuts[0], true, nil
}

// AnyOptOuts reports whether anyone's opt-out stands.
func (tx *Tx) AnyOptOuts() (bool, error) { return tx.exists(`SELECT 1 FROM guard_opt_outs`) }

// AllOptOuts returns the standing opt-outs, by DID.
func (tx *Tx) AllOptOuts() ([]batchctx.OptOut, error) { return tx.optOuts(`TRUE`) }

func (tx *Tx) optOuts(where string, args ...any) (optOuts []batchctx.OptOut, _ error) {
	rows, err := tx.query(`SELECT o.seq, e.checksum, e.body FROM guard_opt_outs o LEFT JOIN guard_entries e ON e.seq = o.seq WHERE `+where, args...)
	for _, r := range rows {
		e, err := ReadEntry(r)
		if err != nil {
			return nil, tx.fail(err)
		}
		optOuts = append(optOuts, batchctx.OptOut{DID: e.DID, Reason: e.Reason, At: e.At.UTC()})
	}
	slices.SortFunc(optOuts, func(a, b batchctx.OptOut) int { return cmp.Compare(a.DID, b.DID) })
	return optOuts, err
}

// HasWrittenTo reports whether the account has ever answered did or sent them a message.
func (tx *Tx) HasWrittenTo(account, did syntax.DID) (bool, error) {
	return tx.exists(`SELECT 1 FROM guard_contacts WHERE account = $1 AND did = $2`, account, did)
}
