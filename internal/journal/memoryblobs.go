package journal

import (
	"bytes"
	"context"
	"sync"
	"time"
)

// memoryBlobs is the [BlobStore] of a [Memory].
type memoryBlobs struct {
	mu   sync.Mutex
	kept map[string]*memoryBlob
}

type memoryBlob struct {
	data []byte
	used time.Time
}

// Blobs implements [Store].
func (m *Memory) Blobs() BlobStore { return &m.blobs }

func (m *memoryBlobs) Put(_ context.Context, id string, data []byte, now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kept == nil {
		m.kept = map[string]*memoryBlob{}
	}
	m.kept[id] = &memoryBlob{bytes.Clone(data), now}
	return nil
}

func (m *memoryBlobs) Touch(_ context.Context, id string, now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kept[id] == nil {
		return ErrNoBlob
	}
	m.kept[id].used = now
	return nil
}

func (m *memoryBlobs) Get(_ context.Context, id string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.kept[id] == nil {
		return nil, ErrNoBlob
	}
	return bytes.Clone(m.kept[id].data), nil
}

func (m *memoryBlobs) List(context.Context) (all []BlobInfo, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, b := range m.kept {
		all = append(all, BlobInfo{id, int64(len(b.data)), b.used})
	}
	return all, nil
}

func (m *memoryBlobs) Delete(_ context.Context, id string, unusedSince time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.kept[id]; b != nil && !b.used.After(unusedSince) {
		delete(m.kept, id)
	}
	return nil
}
