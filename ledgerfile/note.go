package ledgerfile

import "context"

// Note returns what [Ledger.SetNote] last stored under name, or "".
func (l *Ledger) Note(ctx context.Context, name string) (string, error) {
	return l.ledger().Note(ctx, name)
}

// SetNote stores a small value for a program's own use, such as which drafts it has
// told the owner of. A note is no entry, and is in no history. Erase does not reach
// it, so it must hold nobody's text.
func (l *Ledger) SetNote(ctx context.Context, name, value string) error {
	return l.ledger().SetNote(ctx, name, value)
}
