package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
)

// Trim returns a row without what an editor may have put around it. A blank row
// becomes empty.
func Trim(row []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(row, []byte("\ufeff"))) }

// AppendRows appends another ledger's rows as they are, provided that this one
// still has n. It keeps the rows, which the caller must not change.
func (j *Journal) AppendRows(ctx context.Context, n int64, rows [][]byte) error {
	for _, row := range rows {
		if _, err := Decode(row); err != nil {
			return err
		}
		if bytes.Contains(row, []byte("\n")) {
			return errors.New("a row spans several lines")
		}
	}
	return j.call(ctx, true, func() ([][]byte, error) {
		if j.index.mark.Rows != n {
			return nil, fmt.Errorf("something else is writing to the ledger: it has %d rows, not %d", j.index.mark.Rows, n)
		}
		return rows, nil
	})
}
