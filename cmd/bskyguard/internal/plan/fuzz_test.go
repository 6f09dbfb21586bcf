package plan_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

func FuzzAPlanIsTheSameHoweverItIsSaved(f *testing.F) {
	f.Add(`{"kind":"reply","parent":"$POST","text":"Hi","allowBot":"asked","labels":{"a":"b"}}` + "\n\n" + `{"Kind":"repost","subject":"$POST"}`)
	f.Add(`[{"kind":"thread","texts":["a","b"],"langs":["en"]},` + "\n" + `{"kind":"put","collection":"a.b.c","rkey":"k","record":{"a":[1]}}]`)
	f.Add(`{"kind":"post","text":"Hi","quote":"$POST","split":true,"card":{"uri":"https://a.test","title":"A"},"images":[{"data":"AA==","alt":"a"}]}`)
	f.Add(`{"kind":"message","convo":"c","text":"Hi"}{"kind":"delete","uri":"$POST"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\ufeff") {
			return
		}
		text = strings.ReplaceAll(text, "$POST", post)
		want, fault := plan.Read(strings.NewReader(text), "", nil)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, saved := range []string{"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), wide} {
			got, err := plan.Read(strings.NewReader(saved), "", nil)
			require.Equal(t, fault == nil, err == nil, "%v, and %v", fault, err)
			require.Equal(t, want, got)
		}
		if fault != nil {
			require.Regexp(t, `^(line \d+|it has no rows)`, fault.Error())
			return
		}

		// No row is dropped, and none changes the meaning of another.
		var items []batchctx.Item
		for rows := json.NewDecoder(strings.NewReader(text)); rows.More(); {
			var value json.RawMessage
			require.NoError(t, rows.Decode(&value))
			var array []json.RawMessage
			if json.Unmarshal(value, &array) != nil {
				array = []json.RawMessage{value}
			}
			for _, row := range array {
				alone, err := plan.Read(strings.NewReader(string(row)), "", nil)
				require.NoError(t, err)
				items = append(items, alone.Items...)
			}
		}
		require.Equal(t, want.Items, items)
		require.IsNonDecreasing(t, want.Lines)
	})
}
