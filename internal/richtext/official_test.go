package richtext_test

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

//go:embed testdata/detect.mjs
var detectScript string

// official returns the facets that the official app's library finds in texts.
func official(t *testing.T, texts []string) (facets [][]batchctx.Facet) {
	input, err := json.Marshal(texts)
	require.NoError(t, err)
	node := testbed.Node(t, detectScript)
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	output, err := node.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, &facets))
	require.Len(t, facets, len(texts))
	return facets
}

func TestFacetsAreTheOfficialApps(t *testing.T) {
	words := strings.Fields(`shop Bücher café Việt Москва Αθήνα القاهرة תל־אביב भारत தமிழ் বাংলা กรุงเทพ ລາວ ខ្មែរ 東京 ひらがな カタカナー 서울
		თბილისი Երևան አዲስ Michelson–Morley Go_(game) l’été 2026 a1 snake_case`)
	shapes := []string{
		"W", "W", "W", "😀", "👨‍👩‍👧‍👦", "3.14", "e.g.", "notes.txt", "me@example.com", "C#", "$5", "#1", "#️⃣", "@nobody",
		"https://example.org/wiki/W", "http://example.com:8080/?q=W&n=1", "https://bücher.example/a", "https://example.com", "https://example.com/a%20b#top",
		"example.com", "www.example.co.uk/wiki/W", "Example.org/a-b?c=d", "#W", "＃W", "#W😀", "#W\u200bW", "$ABC", "$abc", "$TOOLONG", "@reader.test", "@Some-One.bsky.social",
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	texts := make([]string, 5000)
	for i := range texts {
		for range 1 + random.IntN(8) {
			token := strings.ReplaceAll(pick(shapes...), "W", pick(words...))
			if random.IntN(6) == 0 && !strings.Contains(token, "(") {
				token = "(" + token + ")"
			}
			texts[i] += token + pick("", "", "", ".", ",", "!", "?", ":") + pick(" ", " ", "\n", "\u3000", "\u00a0")
		}
	}
	found := 0
	for i, want := range official(t, texts) {
		got := richtext.Detect(texts[i])
		require.True(t, slices.Equal(want, got), "%q\nofficial: %+v\nours: %+v", texts[i], want, got)
		found += len(got)
	}
	assert.Greater(t, found, len(texts))
	t.Logf("%d facets in %d texts", found, len(texts))
}

// Each row of the table in the docs is true of both sides.
func TestTheDocumentedDifferences(t *testing.T) {
	page, err := os.ReadFile("../../docs/posts.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "| Text | The official app marks | bskyguard marks |\n|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var texts, theirs []string
	marked := func(text string, facets []batchctx.Facet) string {
		if len(facets) == 0 {
			return "nothing"
		}
		return text[facets[0].Start:facets[0].End]
	}
	for row := range strings.Lines(table) {
		cells := strings.Split(strings.ReplaceAll(strings.Trim(row, "| \n"), "`", ""), " | ")
		require.Len(t, cells, 3)
		assert.Equal(t, cells[2], marked(cells[0], richtext.Detect(cells[0])))
		texts, theirs = append(texts, cells[0]), append(theirs, cells[1])
	}
	require.NotEmpty(t, texts)
	t.Run("official", func(t *testing.T) {
		for i, facets := range official(t, texts) {
			assert.Equal(t, theirs[i], marked(texts[i], facets))
		}
	})
}
