package plan_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
)

func FuzzAPlanIsTheSameHoweverItIsSaved(f *testing.F) {
	f.Add(`{"kind":"reply","parent":"$POST","text":"Hi","allowBot":"asked","labels":{"a":"b"}}` + "\n\n" + `{"Kind":"repost","subject":"$POST"}`)
	f.Add(`[{"kind":"thread","texts":["a","b"],"langs":["en"]},` + "\n" + `{"kind":"put","collection":"a.b.c","rkey":"k","record":{"a":[1]}}]`)
	f.Add(`{"kind":"post","text":"Hi","quote":"$POST","split":true,"card":{"uri":"https://a.test","title":"A"},"images":[{"data":"AA==","alt":"a"}]}`)
	f.Add(`{"kind":"post","text":"Hi","sendAt":"2027-03-28 01:30","ask":"unsure","replies":["mentioned","followers"]}`)
	f.Add(`{"kind":"thread","texts":["a",{"text":"b"}],"send_at":"2027-10-31T01:30:00+01:00","replies":"nobody"}`)
	f.Add(`{"kind":"message","convo":"c","text":"Hi"}{"kind":"delete","uri":"$POST"}`)
	zone, err := time.LoadLocation("Europe/London")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\ufeff") {
			return
		}
		text = strings.ReplaceAll(text, "$POST", post)
		want, fault := plan.Read(strings.NewReader(text), "", zone)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, saved := range []string{"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), wide} {
			got, err := plan.Read(strings.NewReader(saved), "", zone)
			require.Equal(t, fault == nil, err == nil, "%v, and %v", fault, err)
			require.Equal(t, want, got)
		}
		if fault != nil {
			require.Regexp(t, `^(line \d+|it has no rows)`, fault.Error())
			return
		}

		// No row is dropped, and none changes the meaning of another.
		var items []batchctx.Item
		var rows []jsontext.Value
		for values := json.NewDecoder(strings.NewReader(text)); values.More(); {
			var value json.RawMessage
			require.NoError(t, values.Decode(&value))
			var array []json.RawMessage
			if json.Unmarshal(value, &array) != nil {
				array = []json.RawMessage{value}
			}
			for _, row := range array {
				alone, err := plan.Read(strings.NewReader(string(row)), "", zone)
				require.NoError(t, err)
				items, rows = append(items, alone.Items...), append(rows, jsontext.Value(row))
			}
		}
		require.Equal(t, want.Items, items)
		require.IsNonDecreasing(t, want.Lines)

		// MCP reads the same rows from an array.
		if fromArray, err := plan.FromRows(rows, zone); err != nil {
			require.ErrorContains(t, err, "no file is read here")
		} else {
			require.Len(t, fromArray.Items, len(items))
			require.Equal(t, want.Asks, fromArray.Asks)
		}
	})
}
