package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Memory is a Store that keeps its rows in the process, for one Journal. It
// stores no index, so the journal keeps that in the process too.
type Memory struct {
	mu   sync.Mutex
	rows []Row

	blobs memoryBlobs
}

func (m *Memory) all() []Row {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.rows
}

// Next implements [Store].
func (m *Memory) Next(_ context.Context, from Mark) ([]Row, Lock, error) {
	rows := m.all()
	return rows[from.Rows:len(rows):len(rows)], m, nil
}

// Append implements [Lock].
func (m *Memory) Append(rows [][]byte) (added []Row, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, data := range rows {
		row := Row{At: int64(len(m.rows)), End: int64(len(m.rows) + 1), Data: data}
		m.rows, added = append(m.rows, row), append(added, row)
	}
	return added, nil
}

// Scan implements [Store].
func (m *Memory) Scan(_ context.Context, n int64, visit func(Row) error) error {
	for _, row := range m.all()[:n] {
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// Row implements [Source].
func (m *Memory) Row(_ context.Context, ref Ref) ([]byte, error) { return m.all()[ref.At].Data, nil }

// Current implements [Store].
func (m *Memory) Current(mark Mark) bool { return mark.Rows == int64(len(m.all())) }

// Unreadable implements [Store].
func (*Memory) Unreadable(n int64, _ []byte, err error) error {
	return fmt.Errorf("memory ledger: row %d: %w", n, err)
}

// WriteIndex implements [Store].
func (*Memory) WriteIndex(context.Context) (IndexWriter, error) { return nil, errors.ErrUnsupported }

// Commit implements [Lock].
func (*Memory) Commit(context.Context) error { return nil }

// Kept implements [Store].
func (*Memory) Kept(context.Context, Mark) error { return nil }

// Stamp implements [Store].
func (*Memory) Stamp() string { return "" }

// Holds implements [Source].
func (*Memory) Holds(context.Context, Mark) (bool, error) { return false, nil }

// Head implements [Source].
func (*Memory) Head(context.Context) ([]byte, error) { return nil, nil }

// Page implements [Source].
func (*Memory) Page(context.Context, Ref) ([]byte, error) { return nil, nil }

// Close implements [Store].
func (*Memory) Close() error { return nil }
