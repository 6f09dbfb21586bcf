package ledger

import "context"

// A note is something that a program remembers between runs. It is no entry: it has
// no history, and no state depends on it. Copy and repair keep the notes.

const notesSQL = `SELECT name, value FROM guard_notes`

// Note returns the note with a name, or "".
func (j *Store) Note(ctx context.Context, name string) (string, error) {
	rows, err := ask(ctx, j, func(tx *Tx) ([]Row, error) { return tx.query(notesSQL+` WHERE name = $1`, name) })
	if len(rows) == 0 {
		return "", err
	}
	return rows[0].Text(1), nil
}

// SetNote stores a note durably. Erase does not reach it, so it must hold no text
// of a draft.
func (j *Store) SetNote(ctx context.Context, name, value string) error {
	return j.setNotes(ctx, Row{name, value})
}

func (j *Store) setNotes(ctx context.Context, notes ...Row) error {
	return j.transact(ctx, WriteSync, nil, func(tx *Tx) error {
		for _, n := range notes {
			tx.setNote(n.Text(0), n.Text(1))
		}
		return nil
	})
}

func (tx *Tx) setNote(name, value string) {
	tx.queue(`INSERT INTO guard_notes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2`, name, value)
}
