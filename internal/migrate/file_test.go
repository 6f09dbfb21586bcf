package migrate_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestAFileAsUsersLeaveItGivesTheSameReceipts(t *testing.T) {
	for name, change := range map[string]func(string) string{
		"as written":       nil,
		"BOM and CRLF":     func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"blank lines":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n \n") },
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"torn last line":   func(s string) string { return s + `{"v":1,"at":"2026-01-02T03:04:05Z","type":"claim","ba` },
		"zeros at the end": func(s string) string { return s + "\x00\x00\x00\x00" },
		"spaced by a tool": func(s string) string { return strings.ReplaceAll(s, `{"v":1,"at":`, `{ "v": 1, "at": `) },
		"a seal twice":     func(s string) string { return regexp.MustCompile(`.*"type":"seal".*\n`).ReplaceAllString(s, "$0$0") },
	} {
		for _, release := range releases {
			t.Run(release+"/"+name, func(t *testing.T) {
				f := newFixture(t, release)
				if change != nil {
					f.edit(t, change)
				}
				requireReceipts(t, f.open(t), f.Receipts)
			})
		}
	}
}

// The blank line fills a step, which thus ends in the middle of a batch.
func TestALedgerThatTakesSeveralStepsGivesTheSameReceipts(t *testing.T) {
	f := newFixture(t, "0.2")
	f.edit(t, func(s string) string {
		at := strings.LastIndex(s[:strings.LastIndex(s, `"type":"claim"`)], "\n")
		return s[:at] + "\n" + strings.Repeat(" ", ledger.BytesPerImport) + s[at:]
	})
	requireReceipts(t, f.open(t), f.Receipts)
}

func TestALedgerWithNoRowsOpens(t *testing.T) {
	for _, content := range []string{"", "\ufeff\r\n", `{"v":1,"a`, `{"v`, "\x00\x00"} {
		path := ledgertest.File(t)
		write(t, path, content)
		write(t, path+".lock", "")
		ledgertest.MarkBots(t, ledgertest.Open(t, path), 0, 1, "it loops")
		assert.Equal(t, 1, ledgertest.Verdicts(t, ledgertest.Open(t, path)))
	}
}

func TestDraftsOfRelease02GoOutWithTheirImagesUnderTheirPolicies(t *testing.T) {
	ctx, f := t.Context(), newFixture(t, "0.2")
	l := f.open(t)
	agent := mockpds.New(t, mockpds.WithClock(l.Now)).Account("agent.test")
	pending, err := l.Pending(ctx)
	require.NoError(t, err)
	for _, r := range pending {
		if r.Items[0].Target == "" { // The others answer posts that this PDS lacks.
			require.NoError(t, l.Approve(ctx, r.Batch, "owner"))
		}
	}
	_, err = ledgertest.Guard(agent.Client(), l).ResumeAll(ctx)
	require.NoError(t, err)
	var texts []string
	for _, p := range agent.Posts() {
		texts = append(texts, p.Text())
		assert.Equal(t, p.Text() == pictureText, bytes.Contains(p.Value, []byte("image/png")))
	}
	assert.ElementsMatch(t, []string{"Approved first.", "Approved second.", "Edited.", pictureText, "Under a tuned policy."}, texts)

	report, err := l.Report(ctx, ledgerfile.ReportOptions{})
	require.NoError(t, err)
	var weaker []string
	for _, w := range report.Total.Weaker {
		weaker = append(weaker, w.Guard)
	}
	assert.Subset(t, weaker, []string{"closing", "opening", "length spread"})
	assert.NotContains(t, weaker, "the policy", "a recorded policy could not be read")
}

func TestAnApprovalThatExpiredDuringAPauseStaysExpired(t *testing.T) {
	f := newFixture(t, "0.2")
	f.edit(t, func(s string) string {
		return s + `{"v":2,"at":"` + f.At.Format(time.RFC3339Nano) + `","type":"pause","by":"owner","reason":"holiday"}` + "\n"
	})
	f.At = f.At.AddDate(0, 0, 10)
	l := f.open(t)
	require.NoError(t, l.Unpause(t.Context(), "owner"))
	approved, err := l.Approved(t.Context(), mockpds.New(t).Account("agent.test").DID)
	require.NoError(t, err)
	assert.Empty(t, approved)
}

// requireNowhere checks that no file beside f holds text.
func requireNowhere(t *testing.T, f *fixture, text string) {
	t.Helper()
	for _, name := range filesIn(t, filepath.Dir(f.path)) {
		require.False(t, strings.Contains(read(t, f.beside(name)), text), "%s holds %q", name, text)
	}
}

func TestEraseReachesAllThatTheOldLedgerHeld(t *testing.T) {
	f, reader := newFixture(t, "0.2"), mockpds.New(t).Account("reader.test").DID
	const setAside, torn = "Words in a damaged row.", "Words in a torn row."
	write(t, f.path+".damaged", `{"v":1,"parent":"at://`+reader.String()+`/x","text":"`+setAside+"\n")
	for _, suffix := range []string{".rewriting", ".repairing", ".blobs/new"} {
		write(t, f.path+suffix, archivedText)
	}
	f.edit(t, func(s string) string { return s + `{"v":1,"to":["` + reader.String() + `"],"text":"` + torn })

	l := f.open(t)
	rows := strings.Join(ledgertest.Rows(t, l), "\n")
	assert.Contains(t, rows, setAside)
	assert.Contains(t, rows, torn)
	erased, err := l.Erase(t.Context(), reader, nil, ledgerfile.UpkeepOptions{})
	require.NoError(t, err)
	require.Len(t, erased.Archives, 1)
	assert.Equal(t, 1, erased.Archives[0].Texts)
	require.NoError(t, l.Close())
	for _, text := range []string{setAside, torn, archivedText, "It waited"} {
		requireNowhere(t, f, text)
	}
	assert.Equal(t, []string{"archive.jsonl", "ledger.jsonl"}, filesIn(t, filepath.Dir(f.path)))
}

func TestNoHashOfAnErasedTextSurvives(t *testing.T) {
	f := newFixture(t, "0.2")
	claim := regexp.MustCompile(`"erased":true,"key":"(\w+)","cid":"(\w+)"`).FindStringSubmatch(read(t, f.path))
	require.Len(t, claim, 3)
	require.NoError(t, f.open(t).Close())
	requireNowhere(t, f, claim[1])
	requireNowhere(t, f, claim[2])
}

func TestAnArchiveOpensAndAKilledCompactIsTidied(t *testing.T) {
	f := newFixture(t, "0.2")
	archive := f.beside("archive.jsonl")
	id := regexp.MustCompile(`"archive":"(\w+)"`).FindStringSubmatch(read(t, f.path))[1]
	require.NoError(t, os.Rename(archive, archive+"."+id+".pending"))
	abandoned := filepath.ToSlash(f.beside("second.jsonl"))
	write(t, abandoned+".x.pending", archivedText)
	f.edit(t, func(s string) string {
		return s + `{"v":1,"at":"2026-01-02T03:04:05Z","type":"lost","target":"` + abandoned + `","labels":{"archive":"x"}}` + "\n"
	})

	f.open(t)
	assert.NoFileExists(t, abandoned+".x.pending")
	f.path = archive
	requireReceipts(t, f.open(t), f.Archived)
}

func TestThePathKeepsItsLinkAndItsModeAndTheLogIsTold(t *testing.T) {
	f := newFixture(t, "0.1")
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(f.path, link))
	require.NoError(t, os.Chmod(f.path, 0o660))
	var log bytes.Buffer
	l, err := ledgerfile.OpenContext(t.Context(), link, ledgerfile.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, err)
	require.NoError(t, l.Close())
	assert.Contains(t, log.String(), "upgraded the ledger")

	_, err = os.Readlink(link)
	assert.NoError(t, err)
	info, err := os.Stat(f.path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o660, info.Mode().Perm())
	assert.Equal(t, []string{"ledger.jsonl"}, filesIn(t, filepath.Dir(f.path)))
	requireReceipts(t, f.open(t), f.Receipts)
}

func TestWhatCannotBeUpgradedIsLeftAsItIs(t *testing.T) {
	ledger := read(t, "testdata/0.1/ledger.jsonl")
	for content, want := range map[string]string{
		ledger + `{"v":7,"at":"2026-01-02T03:04:05Z","type":"new"}`: "upgrade bskyguard",
		"name,age\nAlice,30": "not a bskyguard ledger",
	} {
		path := ledgertest.File(t)
		write(t, path, content)
		write(t, path+".lock", "")
		_, err := ledgerfile.Open(path)
		assert.ErrorContains(t, err, want)
		_, err = ledgerfile.Repair(t.Context(), path)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, content, read(t, path))
		assert.NoDirExists(t, path+".upgrading")
	}
}

func TestADamagedRowIsAnErrorAndRepairGetsThrough(t *testing.T) {
	for name, c := range map[string]struct {
		damage  func(row string) string
		unknown []string // beyond those that were
	}{
		"cut short": {func(row string) string { return row[:len(row)/2] + "\n" }, []string{"Stored unheard."}},
		"overwritten": {
			func(row string) string { return "#" + row[1:] },
			[]string{"Stored unheard.", "Approved, and never sent.", "Approved first.", "Approved second.", "It waited, @reader.test. See https://example.com #go $TEA"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, f := t.Context(), newFixture(t, "0.1")
			rows := slices.Collect(strings.Lines(read(t, f.path)))
			line := slices.IndexFunc(rows, func(row string) bool {
				return strings.Contains(row, `"type":"claim"`) && strings.Contains(row, "Stored unheard.")
			})
			rows[line] = c.damage(rows[line])
			damaged := strings.Join(rows, "")
			write(t, f.path, damaged)

			_, err := ledgerfile.Open(f.path)
			require.ErrorIs(t, err, ledgerfile.ErrDamaged)
			assert.Regexp(t, `bskyguard repair: line \d+: `, err)
			require.Equal(t, damaged, read(t, f.path))

			losses, err := ledgerfile.Repair(ctx, f.path)
			require.NoError(t, err)
			require.Len(t, losses, 1)
			assert.Equal(t, line+1, losses[0].Line)
			assert.Equal(t, "claim", losses[0].Type)

			l := f.open(t)
			pause, err := l.Paused(ctx)
			require.NoError(t, err)
			assert.NotNil(t, pause)
			unsettled, err := l.Unsettled(ctx)
			require.NoError(t, err)
			var texts []string
			for _, r := range unsettled {
				for _, it := range r.Items {
					texts = append(texts, it.Text)
				}
			}
			assert.ElementsMatch(t, append(c.unknown, "Never arrived.", "Delivered unheard."), texts)
		})
	}
}

// Whatever the file holds, it is either refused and left as it is, or upgraded.
// Repair gets through all that is only damaged.
func FuzzOldLedger(f *testing.F) {
	for _, release := range releases {
		rows := slices.Collect(strings.Lines(read(f, filepath.Join("testdata", release, "ledger.jsonl"))))
		for part := range slices.Chunk(rows, 8) {
			f.Add(strings.Join(part, ""))
		}
	}
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, "SQLite") || strings.Contains(content, "CREATE TABLE") {
			t.Skip("it is taken for a database")
		}
		path := ledgertest.File(t)
		write(t, path, content)
		write(t, path+".lock", "")
		l, err := ledgerfile.Open(path)
		if err != nil {
			require.Equal(t, content, read(t, path))
			require.Regexp(t, "damaged|newer format", err)
			if _, err := ledgerfile.Repair(t.Context(), path); err != nil {
				require.Regexp(t, "not a bskyguard ledger|newer format", err)
				return
			}
			l, err = ledgerfile.Open(path)
			require.NoError(t, err)
		}
		defer l.Close()
		_, err = l.Report(t.Context(), ledgerfile.ReportOptions{})
		require.NoError(t, err)
	})
}

func TestWhoeverAnOldArchiveWroteToIsNoStranger(t *testing.T) {
	const did = "did:web:customer.test"
	f := newFixture(t, "0.2")
	archive := f.beside("archive.jsonl")
	account := regexp.MustCompile(`"account":"([^"]+)"`).FindStringSubmatch(read(t, archive))[1]
	write(t, archive, regexp.MustCompile(`"to":\["[^"]+"`).ReplaceAllString(read(t, archive), `"to":["`+did+`"`))

	isKnown, err := ledger.Query(t.Context(), (*ledger.Store)(f.open(t)), func(tx *ledger.Tx) (bool, error) { return tx.HasWrittenTo(syntax.DID(account), did) })
	require.NoError(t, err)
	assert.True(t, isKnown)
}

// An upgraded archive and its ledger are each numbered from 1.
func TestCompactLeavesAnOldArchiveWhole(t *testing.T) {
	f := newFixture(t, "0.2")
	archive := f.beside("archive.jsonl")
	skip := func(at string) string { return `{"v":1,"at":"` + at + `","type":"skip","reason":"not now"}` + "\n" }
	batch := regexp.MustCompile(`"batch":"\w+"`).FindString(read(t, archive))
	write(t, archive, skip("2026-01-02T03:04:05Z")+read(t, archive))
	now := f.At.Format(time.RFC3339Nano)
	f.edit(t, func(s string) string {
		return strings.Repeat(skip(now), 6) + s + `{"v":1,"at":"` + now + `","type":"lost",` + batch + "}\n"
	})
	l := f.open(t)
	before := ledgertest.Rows(t, ledgertest.Open(t, archive))

	_, err := l.Compact(t.Context(), f.At.AddDate(-1, 0, 0), f.beside("second.db"), ledgerfile.UpkeepOptions{})
	require.NoError(t, err)
	assert.Equal(t, before, ledgertest.Rows(t, ledgertest.Open(t, archive)))
}
