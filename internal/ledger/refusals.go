package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
)

// An agent may retry a refused write in a loop. That must not fill the ledger or
// the report, so a refusal that says nothing new is recorded once a day.

// RefusedQuota is how many bytes an account's refused seals may add in a day.
const RefusedQuota = 4 << 20

// AppendRefused appends a seal that its checks refuse, and returns its batch's ID.
// If it only repeats a refusal of the last day, that batch stands for it. If it
// would take the account past [RefusedQuota], nothing is recorded and the ID is "".
func (tx *Tx) AppendRefused(seal *Entry) (batchID string, _ error) {
	earlier, err := tx.earlierRefusal(NewBatch(seal))
	if err != nil {
		return "", err
	}
	if earlier != nil {
		return earlier.ID, nil
	}
	used, err := tx.number(`SELECT CAST(COALESCE(SUM(refused_size), 0) AS BIGINT) FROM guard_batches
		WHERE account = $1 AND refused_size > 0 AND sealed > $2 AND sealed < $3`, seal.Account, tx.Now.Add(-day), tx.Now.Add(day))
	if err != nil {
		return "", err
	}
	body, err := seal.Encode()
	if err != nil || used+int64(len(body)) > RefusedQuota {
		return "", err
	}
	tx.Append(*seal)
	return seal.Batch, nil
}

// earlierRefusal returns a batch of the last day that has the same drafts as b and was
// refused for the same reasons, or nil.
func (tx *Tx) earlierRefusal(b *Batch) (*Batch, error) {
	earlier, err := first(tx.batchesWithIDs(`SELECT id FROM guard_batches WHERE fingerprint = $1 AND fingerprint > '' ORDER BY seq DESC LIMIT 1`, b.fingerprint()))
	if earlier == nil {
		return nil, err
	}
	stillRefused := len(earlier.In(tx.Now, Refused)) == len(earlier.Items)
	if tx.Now.Sub(earlier.Sealed).Abs() >= day || !stillRefused || reasons(earlier.Items[0].Checks) != reasons(b.Items[0].Checks) {
		return nil, nil
	}
	return earlier, nil
}

// Repeats reports whether a refusal entry says the same as the batch's last one.
func (b *Batch) Repeats(refusal *Entry) bool {
	return b.refusal != nil && refusal.At.Sub(b.refusal.At).Abs() < day &&
		slices.Equal(b.refusal.Items, refusal.Items) && reasons(b.refusal.Checks) == reasons(refusal.Checks)
}

// fingerprint is the same for batches that a reader could not tell apart.
func (b *Batch) fingerprint() string {
	h := sha256.New()
	for _, it := range b.Items {
		if it.Follows == nil {
			fmt.Fprintf(h, "%q\n", it.Key)
			continue
		}
		// The key of a thread's post names the one before by its rkey, which is
		// new at each seal.
		fmt.Fprintf(h, "%d %q\n", *it.Follows, it.Read(b.Account).Text)
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// reasons leaves out the messages, which a guard may word differently each time.
func reasons(checks []batchctx.Result) (s string) {
	for _, v := range Violations(checks) {
		s += fmt.Sprintln(v.Guard, v.Items, v.Clears.Unix())
	}
	return s
}

// RefusalCounts returns how many recorded refusals each guard has had a part in.
func (tx *Tx) RefusalCounts() (map[string]int, error) {
	rows, err := tx.query(`SELECT guard, n FROM guard_refusal_counts WHERE n > 0`)
	counts := map[string]int{}
	for _, r := range rows {
		counts[r.Text(0)] = int(r.Int(1))
	}
	return counts, err
}
