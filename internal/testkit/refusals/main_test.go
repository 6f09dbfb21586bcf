package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindingsAreCountedByGuard(t *testing.T) {
	const posts = `
{"id": "a", "text": "NO_REPLY"}
{"id": "b", "text": "Hi", "record": {"text": "Hi", "langs": ["en_GB"]}}
{"id": "e", "text": "Good morning", "author": "did:web:a.test", "at": "2026-01-03T08:00:00Z"}
{"id": "c", "text": "Good morning", "author": "did:web:a.test", "at": "2026-01-02T08:00:00Z"}
{"id": "d", "text": "Good morning", "author": "did:web:a.test", "at": "2026-01-02T08:01:00Z"}
{"id": "f", "text": "Thanks", "author": "did:web:a.test", "at": "2026-01-03T09:00:00Z", "parent": "at://did:web:b.test/app.bsky.feed.post/1"}`
	var findings, summary strings.Builder
	require.NoError(t, run(t.Context(), strings.NewReader(posts), &findings, &summary))
	for _, line := range []string{"debris: 1 of 6\n", "well-formed: 1 of 6\n", "repeat: 1 of 4\n", "loop: 0 of 1\n"} {
		assert.Contains(t, summary.String(), line)
	}
	assert.Regexp(t, `"guard":"repeat".*"id":"d"`, findings.String())
}
