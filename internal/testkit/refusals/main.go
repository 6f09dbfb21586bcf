// Refusals runs the default guards over posts that people really published, and
// prints each finding as a line of JSON for someone to judge. docs/guards.md has
// the results.
//
//	go run ./internal/testkit/refusals < posts.jsonl > findings.jsonl
//
// Every post is judged alone, as it stands. Those that have an author are then also
// sent to the mock PDS in the order of their times, with the ledger's clock set, for
// the guards that compare a post with the account's earlier ones.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A post is one line of the input. Only Text is needed.
type post struct {
	ID     string          `json:"id"`
	Text   string          `json:"text"`
	Record json.RawMessage `json:"record"` // the whole record, if the source has it

	// Give these only if the source says which posts are replies and which have embeds.
	Author syntax.DID   `json:"author"`
	At     time.Time    `json:"at"`
	Parent syntax.ATURI `json:"parent"`
	Embed  string       `json:"embed"` // anything that is equal for equal embeds
}

// A finding is one line of the output.
type finding struct {
	Guard   string `json:"guard"`
	Lint    bool   `json:"lint,omitempty"`
	Message string `json:"message"`
	ID      string `json:"id"`
	Text    string `json:"text"`
}

func main() {
	if err := run(context.Background(), os.Stdin, os.Stdout, os.Stderr); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, in io.Reader, findings, summary io.Writer) error {
	m := measurement{out: json.NewEncoder(findings), judged: map[string]int{}, found: map[string]int{}}
	byAuthor := map[syntax.DID][]post{}
	empty := ledgerfile.Memory()
	for lines := json.NewDecoder(in); lines.More(); {
		var p post
		if err := lines.Decode(&p); err != nil {
			return err
		}
		if err := m.judgeAlone(ctx, empty, p); err != nil {
			return fmt.Errorf("%s: %w", p.ID, err)
		}
		if p.Author != "" {
			byAuthor[p.Author] = append(byAuthor[p.Author], p)
		}
	}
	for _, author := range slices.Sorted(maps.Keys(byAuthor)) {
		if err := m.judgeInOrder(ctx, byAuthor[author]); err != nil {
			return fmt.Errorf("%s: %w", author, err)
		}
	}
	for _, guard := range slices.Sorted(maps.Keys(m.judged)) {
		if _, err := fmt.Fprintf(summary, "%s: %d of %d\n", guard, m.found[guard], m.judged[guard]); err != nil {
			return err
		}
	}
	return nil
}

// aloneGuards judge a post by what it holds. "item" is the library's own refusal
// of a record that it cannot read.
var aloneGuards = []string{"item", "well-formed", "debris", "secret", "slip"}

// historyGuards compare a post with earlier ones.
var historyGuards = []string{"repeat", "length spread", "opening", "closing", "loop", "once per parent", "rate"}

type measurement struct {
	out           *json.Encoder
	judged, found map[string]int // posts, by guard
}

// count records what the named guards made of p.
func (m *measurement) count(p post, results []batchctx.Result, guards []string) error {
	for _, r := range results {
		// Offline, well-formed judges a reply's record and then cannot find its parent.
		if !slices.Contains(guards, r.Guard) || len(r.Measured)+len(r.Abstained)+len(r.Undecided)+len(r.Violations) == 0 {
			continue
		}
		m.judged[r.Guard]++
		if len(r.Violations) == 0 {
			continue
		}
		m.found[r.Guard]++
		if err := m.out.Encode(finding{r.Guard, r.Observed, r.Violations[0].Message, p.ID, p.Text}); err != nil {
			return err
		}
	}
	return nil
}

func (m *measurement) judgeAlone(ctx context.Context, empty *ledgerfile.Ledger, p post) error {
	item := batchctx.Post(p.Text)
	if p.Record != nil {
		item = batchctx.Record(operation.Posts, p.Record)
	}
	forecast, err := guardedxrpc.DryRunOffline(ctx, "", []batchctx.Item{item}, guardedxrpc.WithLedger(empty))
	results := forecast.Results
	refused, isRefusal := errors.AsType[*guardedxrpc.RefusedError](err)
	switch {
	case err != nil && !isRefusal:
		return err
	case results == nil:
		results = []batchctx.Result{{Guard: "item", Violations: refused.Violations}}
	}
	return m.count(p, results, aloneGuards)
}

// judgeInOrder sends one author's posts. A post that is refused is not sent, as it
// would not have been.
func (m *measurement) judgeInOrder(ctx context.Context, posts []post) error {
	slices.SortStableFunc(posts, func(a, b post) int { return a.At.Compare(b.At) })
	now := posts[0].At
	clock := func() time.Time { return now }
	ledger := ledgerfile.Memory()
	ledger.SetClock(clock)
	s := stage{pds: mockpds.NewServer(mockpds.WithClock(clock)), parents: map[syntax.ATURI]string{}}
	author := s.account(posts[0].Author.String())
	for _, p := range posts {
		now = p.At
		client := guardedxrpc.New(author.Client(), guardedxrpc.WithLedger(ledger)) // An earlier token may have expired.
		item := s.item(p)
		results, err := client.Check(ctx, item)
		if err == nil {
			_, err = client.Send(ctx, item)
		}
		if err != nil && !errors.Is(err, guardedxrpc.ErrRefused) {
			return err
		}
		if err := m.count(p, results, historyGuards); err != nil {
			return err
		}
	}
	return ledger.Close()
}

// A stage is a mock PDS with stand-ins for the accounts and posts that one author answers.
type stage struct {
	pds     *mockpds.Server
	parents map[syntax.ATURI]string // the URI of each stand-in
}

func (s stage) account(did string) *mockpds.Account { return s.pds.Account(digest(did) + ".test") }

// item has a card in place of the post's embed, since the mock lacks the files.
func (s stage) item(p post) batchctx.Item {
	item := batchctx.Post(p.Text)
	if p.Parent != "" {
		if s.parents[p.Parent] == "" {
			s.parents[p.Parent] = s.account(p.Parent.Authority().String()).Post("A parent.").URI
		}
		item = batchctx.Reply(s.parents[p.Parent], p.Text)
	}
	if p.Embed != "" || strings.TrimSpace(p.Text) == "" {
		item = item.WithCard("https://embed.test/"+digest(cmp.Or(p.Embed, p.ID)), "", "")
	}
	return item
}

func digest(s string) string { return fmt.Sprintf("h%.8x", sha256.Sum256([]byte(s))) }
