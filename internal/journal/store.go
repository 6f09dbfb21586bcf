package journal

import (
	"context"
	"fmt"
	"sync"
)

// A Store keeps rows in order and never changes one. Its errors, and those of
// visit that it passes on, name the store and the row.
type Store interface {
	// Update excludes every other user of the storage, in any process, and
	// then shows r the rows that r has not seen, calls decide, appends the
	// rows that it returns, makes them durable, and shows them to r too.
	// An error from decide is returned as it is.
	//
	// The store remembers what r has seen. Calls are never concurrent.
	Update(ctx context.Context, r Reader, decide func() ([][]byte, error)) error

	// Scan visits the first n rows, all of which Update has shown. It takes
	// no lock, and may be called at any time, also from decide.
	Scan(ctx context.Context, n int64, visit func(row []byte) error) error

	Close() error
}

// A Reader follows a store's rows. A row is valid only during the call.
type Reader interface {
	Row(row []byte) error
	// Reset says that the storage was replaced, and rows start again.
	Reset()
}

// Memory is a Store that keeps its rows in the process.
type Memory struct {
	mu   sync.Mutex
	rows [][]byte
}

// Update implements [Store].
func (m *Memory) Update(_ context.Context, r Reader, decide func() ([][]byte, error)) error {
	rows, err := decide()
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, row := range rows {
		if err := r.Row(row); err != nil {
			return fmt.Errorf("memory ledger: %w", err)
		}
		m.rows = append(m.rows, row)
	}
	return nil
}

// Scan implements [Store].
func (m *Memory) Scan(_ context.Context, n int64, visit func([]byte) error) error {
	m.mu.Lock()
	rows := m.rows[:n]
	m.mu.Unlock()
	for _, row := range rows {
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// Close implements [Store].
func (*Memory) Close() error { return nil }
