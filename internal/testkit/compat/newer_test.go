package compat_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

const format2 = "../../../ledgerfile/testdata/format2.jsonl"

func TestRelease01StopsAtEachRowOfVersion2(t *testing.T) {
	frozen, err := os.ReadFile(format2)
	require.NoError(t, err)
	rows := map[journal.Type]string{}
	for row := range strings.Lines(string(frozen)) {
		e, err := journal.Decode([]byte(row))
		require.NoError(t, err)
		if e.V > 1 {
			rows[e.Type] = strings.TrimSpace(row)
		}
	}
	require.NotEmpty(t, rows)
	for name, row := range rows {
		t.Run(string(name), func(t *testing.T) {
			each(t, func(s *scene) {
				s.oldSend(done, post("Before."))
				l := s.open()
				before := ledgertest.Rows(s, l)
				require.NoError(s, (*journal.Journal)(l).AppendRows(s.Context(), int64(len(before)), [][]byte{[]byte(row)}))

				commands := [][]string{{"send", "-"}, {"pending"}}
				if !strings.Contains(s.location, "://") {
					commands = append(commands, []string{"repair"})
				}
				for _, args := range commands {
					_, said := s.old(failed, post("After."), args...)
					require.Contains(s, said, "upgrade bskyguard")
				}
				require.Equal(s, []string{"Before."}, s.stored())
				require.Equal(s, append(before, row), ledgertest.Rows(s, l))
			})
		})
	}
}

// They hold the fields that 0.1 lacks, and what compacting and erasing leave.
func TestRelease01ReadsEveryOtherRow(t *testing.T) {
	each(t, func(s *scene) {
		frozen, err := os.ReadFile(format2)
		require.NoError(s, err)
		var rows [][]byte
		for row := range strings.Lines(string(frozen)) {
			if strings.HasPrefix(row, `{"v":1,`) {
				rows = append(rows, []byte(strings.TrimSpace(row)))
			}
		}
		require.NoError(s, (*journal.Journal)(s.open()).AppendRows(s.Context(), 0, rows))
		log, _ := s.old(done, "", "log")
		require.Contains(s, log, "On Monday.")
		s.oldSend(done, post("After."))
		require.Equal(s, []string{"After."}, s.stored())
	})
}
