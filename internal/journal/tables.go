package journal

// indexVersion must be raised with any change to the tables, or to what the
// fold puts in them. A stored index of a lower version is built again.
const indexVersion = 6

// The tables of the index, each with the parts of its key. They hold IDs, hashes
// and the places of rows, and never a text. Nothing in them expires: a query
// that is about the last hour or day asks for that span of keys.
const (
	// Batches: batches.go.
	batchRows       table[Ref]    = iota // batch, row number
	batchesByTime   table[string] = iota // time of the seal, batch: its ID
	openBatches     table[string] = iota // state, row number of the seal: its ID
	autoBatches     table[string] = iota // request: the ID of its newest batch
	refusedBatches  table[string] = iota // fingerprint: the ID of the newest batch refused at its seal
	begunBatches    table[string] = iota // account, expiry, row number of the seal: the ID of a batch that is partly sent
	approvedBatches table[string] = iota // the same, of a batch with approved items that are not sent
	batchCount      table[int]    = iota // one value, under the empty key

	blobBatches table[string] = iota // blob, expiry, row number of the seal and item: the ID of a batch that needs it

	// Claims: claim.go and account.go.
	claimRows     table[Ref]    = iota // claim, row number
	unknownClaims table[string] = iota // account and a write's key, row number of the claim: its ID
	attempts      table[string] = iota // account, time and row number of a claim's latest attempt: its ID
	twins         table[twin]   = iota // account and a reply's key
	credited      table[string] = iota // account and message ID: nothing

	unreportedClaims table[string] = iota // as unknownClaims: unreported.go
	unknownCreates   table[string] = iota // account and URI, row number of the claim: its ID; deleted.go
	deletes          table[string] = iota // the same, for deletes that did not fail

	// Once per parent: answers.go.
	answers        table[string] = iota // account and parent, reply: nothing
	answerParents  table[string] = iota // reply: the first part of its key in answers
	unknownAnswers table[string] = iota // account and parent, row number of the claim: its ID

	// Write points: points.go.
	spentByMinute table[spent] = iota // account, minute
	spentByHour   table[int]   = iota // account, hour

	pause    table[Ref]     = iota // one value, under the empty key: pause.go
	verdicts table[verdict] = iota // account
	optOuts  table[Ref]     = iota // account

	// What the guards compare a text with: texts.go.
	addressedClaims table[string] = iota // account, time and row number of an attempt: the claim's ID
	claimsByText    table[string] = iota // account and text, time and row number of an attempt: the claim's ID
	waitingBatches  table[string] = iota // account, row number of the seal: its ID
	batchesByText   table[string] = iota // account and text, row number of the seal: the ID of a batch that went to the owner

	labelChecks table[string] = iota // account: the ID of the batch in which its own label was judged

	// States and refusals: counts.go.
	batchesByState  table[string]       = iota // as openBatches, for sent, refused, rejected and failed
	lapsingBatches  table[string]       = iota // expiry, row number of the seal: the ID of a batch with a ready or failed item
	itemsByDay      table[int]          = iota // day of the seal, state
	refusalsByGuard table[refusalCount] = iota // guard
)

// apply is the fold: it brings the tables up to date with one entry, which is in
// the row x.row and has the number x.rowNumber().
//
// Processes share what it stores, so that must follow from the rows alone. It
// may not depend on a clock or on any setting.
func (x *index) apply(e *Entry) {
	x.applyToBatch(e)
	x.noteLabelCheck(e)
	x.countRefusals(e)
	switch e.Type {
	case TypePause, TypeUnpause:
		x.applyPause(e)
	case TypeBot, TypeClear:
		x.applyVerdict(e)
	case TypeClaim, TypeRetry, TypeJoin, TypeOutcome:
		x.applyToClaim(e)
	case TypeOptOut, TypeOptIn:
		x.applyOptOut(e)
	}
	x.applyToTexts(e)
}
