package journal

import "time"

// A Pause is the owner's word that no write may start.
type Pause struct {
	At         time.Time
	By, Reason string
}

func (x *index) applyPause(e *Entry) {
	if e.Type == TypePause {
		pause.put(x, "", x.row)
	} else {
		pause.delete(x, "")
	}
}

// Paused returns the pause that is in force, or nil.
func (tx *Tx) Paused() *Pause {
	row, ok := pause.get(tx.index, "")
	if !ok {
		return nil
	}
	e := tx.index.entry(row)
	if e == nil {
		return new(Pause)
	}
	return &Pause{e.At, e.By, e.Reason}
}
