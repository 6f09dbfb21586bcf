package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// The second part of a round is for drafts that wait. Bots that know nothing of
// approval write threads through two gateways, while an owner decides.

const threadgates = "app.bsky.feed.threadgate"

// The owner rejects a text with rudeWord, and a rule refuses one with refusedWord.
const (
	rudeWord    = "rude"
	refusedWord = "refund"
)

const draftsPolicy = `
approval = "all"
waiting = "accept"
max-waiting = 10000
rule = [
  { name = "chat", words = ["hello"], then = "send" },
  { name = "news", words = ["news"], then = "delay", after = "1s" },
  { name = "money", words = ["` + refusedWord + `"], then = "refuse" },
]
` + withoutHourlyGuards

// A story is the texts of a thread. Its first post gets a gate, and its last a like.
type story []string

// writesPerStory is three posts, the gate and the like.
const writesPerStory = 5

func planStories(rng *rand.Rand, writes int) (stories []story) {
	for n := 0; n < writes; n += writesPerStory {
		var s story
		for i := range 3 {
			word := pick(rng, "tea", "tea", "tea", "hello", "hello", "hello", "news", "news", rudeWord, refusedWord)
			s = append(s, fmt.Sprintf("a%d %s z%[1]d", n+i, word))
		}
		stories = append(stories, s)
	}
	return stories
}

// allowed returns the texts that come before the first which must not go.
func (s story) allowed() story {
	isBarred := func(text string) bool { return strings.Contains(text, rudeWord) || strings.Contains(text, refusedWord) }
	if i := slices.IndexFunc(s, isBarred); i >= 0 {
		return s[:i]
	}
	return s
}

type strongRef struct {
	URI string `json:"uri"`
	CID string `json:"cid"`
}

// A storyRecord is a post, a gate or a like.
type storyRecord struct {
	CreatedAt syntax.Datetime      `json:"createdAt"`
	Text      string               `json:"text,omitempty"`
	Reply     map[string]strongRef `json:"reply,omitempty"`
	Subject   strongRef            `json:"subject,omitzero"`
	Post      string               `json:"post,omitempty"`
	Allow     []string             `json:"allow,omitzero"`
}

// playStories has every story told, and returns once nothing waits.
func (s *stage) playStories(ctx context.Context, dir string, stories []story) (err error) {
	ledger, err := openLedger(ctx, s.brief.Ledger)
	if err != nil {
		return err
	}
	defer ledger.Close()
	for _, name := range []string{"first", "second"} {
		if err := s.startGateway(ctx, dir, name, draftsPolicy); err != nil {
			return err
		}
	}

	bots, told := new(errgroup.Group), make(chan error, 1)
	bots.SetLimit(s.processes)
	go func() {
		for n, story := range stories {
			rng := rand.New(rand.NewPCG(s.seed, uint64(1000+n)))
			bots.Go(func() error { return s.tell(ctx, rng, story, n == 0) })
		}
		told <- bots.Wait()
	}()
	for len(told) == 0 {
		decide(ctx, ledger)
		time.Sleep(100 * time.Millisecond)
	}
	if err := <-told; err != nil {
		return err
	}

	// The gateways try again too slowly for a test, so a third sender races them.
	sender := guardedxrpc.Wrap(s.agent.Client(), guardedxrpc.WithLedger(ledger))
	for isBusy := true; isBusy; time.Sleep(100 * time.Millisecond) {
		decide(ctx, ledger)
		_, sendErr := guardedxrpc.ResumeAll(ctx, sender)
		isBusy = false
		err := ledger.History(ctx, time.Time{}, func(r ledgerfile.Receipt) error {
			isBusy = isBusy || slices.ContainsFunc(r.Items, isWaiting)
			return nil
		})
		if err != nil {
			return errors.Join(err, sendErr)
		}
	}
	return s.stopGateways()
}

// isWaiting leaves out a write that never waited, which is its bot's to repeat.
func isWaiting(it ledgerfile.ReceiptItem) bool {
	return it.State == ledgerfile.AwaitingApproval || it.State == ledgerfile.Unknown || it.FutureURI != ""
}

// tell makes the requests of a story, each through either gateway, until one is refused.
func (s *stage) tell(ctx context.Context, rng *rand.Rand, texts story, isFirst bool) error {
	create := func(collection, rkey string, record storyRecord) (ref strongRef, err error) {
		if s.kills > 0 && (isFirst || rng.Float64() < s.kills/2) {
			pick(rng, s.gateways...).killAfter(time.Duration(rng.Int64N(int64(killWindow))))
		}
		isFirst, record.CreatedAt = false, syntax.DatetimeNow()
		in := struct {
			Repo       string      `json:"repo"`
			Collection string      `json:"collection"`
			RKey       string      `json:"rkey,omitempty"`
			Record     storyRecord `json:"record"`
		}{s.agent.Auth.Did, collection, rkey, record}
		err = persist(func() error {
			w := &worker{brief: brief{Gateway: pick(rng, s.gateways...).brief}}
			//bskyguard:unguarded the gateway is its guard
			c := &xrpc.Client{Host: "http://gateway", Auth: &w.Gateway.Auth, Client: &http.Client{Transport: toGateway{w}}}
			return c.Do(ctx, xrpc.Procedure, "application/json", "com.atproto.repo.createRecord", nil, in, &ref)
		})
		return ref, err
	}

	root, err := create(posts, "", storyRecord{Text: texts[0]})
	if err == nil {
		_, err = create(threadgates, path.Base(root.URI), storyRecord{Post: root.URI, Allow: []string{}})
	}
	last := root
	for i := 1; i < len(texts) && err == nil; i++ {
		last, err = create(posts, "", storyRecord{Text: texts[i], Reply: map[string]strongRef{"root": root, "parent": last}})
	}
	if err == nil {
		_, err = create(likes, "", storyRecord{Subject: last})
	}
	if errors.Is(err, guardedxrpc.ErrRefused) && len(texts.allowed()) < len(texts) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("the story %q: %w", texts, err)
	}
	return nil
}

// decide approves or rejects each item that waits. A decision fails where the item
// has meanwhile fallen with another, and is then not needed.
func decide(ctx context.Context, ledger *ledgerfile.Ledger) {
	pending, _ := ledger.Pending(ctx)
	for _, r := range pending {
		for _, it := range r.Items {
			switch {
			case it.State != ledgerfile.AwaitingApproval || it.Draft.Gate:
			case strings.Contains(it.Text, rudeWord):
				_ = ledger.Reject(ctx, r.Batch, "owner", "it is rude", it.Index)
			default:
				_ = ledger.Approve(ctx, r.Batch, "owner", it.Index)
			}
		}
	}
}

// auditStories compares what the PDS stores with what the stories allow, and with the ledger.
func (s *stage) auditStories(ctx context.Context, stories []story) (*verdict, error) {
	e, err := s.gather(ctx)
	if err != nil {
		return nil, err
	}
	gates, err := s.agent.Records(ctx, threadgates)
	if err != nil {
		return nil, err
	}
	for _, gate := range gates {
		var record storyRecord
		if err := json.Unmarshal(gate.Value, &record); err != nil {
			return nil, err
		}
		e.stored["gate of "+record.Post] = []artifact{{id: gate.URI}}
	}

	v := newVerdict()
	// expect takes the record of a name out of what is stored, so that only what must not be there is left.
	expect := func(name string, names artifact) artifact {
		copies := e.stored[name]
		delete(e.stored, name)
		switch v.stored += len(copies); {
		case len(copies) == 0:
			v.find(astray, "%q is not stored", name)
			return artifact{}
		case len(copies) > 1:
			v.find(duplicate, "%q is stored %d times", name, len(copies))
		case copies[0].parent+copies[0].subject != names.id+names.cid:
			v.find(dangling, "%q names %s%s, not %s%s", name, copies[0].parent, copies[0].subject, names.id, names.cid)
		}
		return copies[0]
	}
	for _, story := range stories {
		var last artifact
		for i, text := range story.allowed() {
			last = expect(text, last)
			isCalledSent := func(it ledgerfile.ReceiptItem) bool { return idOf(it) == last.id && it.CID == last.cid }
			if !slices.ContainsFunc(e.ledger[text], isCalledSent) {
				v.find(falseState, "%q is not called sent as %s", text, last.id)
			}
			if i == 0 {
				expect("gate of "+last.id, artifact{})
			}
		}
		if len(story.allowed()) == len(story) {
			expect(last.id, last)
		}
	}
	for name := range e.stored {
		v.find(forbidden, "%q is stored", name)
	}
	return v, nil
}

// soakDrafts plays and audits the second part of a round.
func soakDrafts(ctx context.Context, set settings, dir string) (*stage, *verdict, error) {
	stories := planStories(rand.New(rand.NewPCG(set.seed, 0)), set.drafts)
	set.writes = 0
	s, err := newStage(ctx, set, dir)
	if err != nil {
		return nil, nil, err
	}
	defer s.close()
	if err := s.playStories(ctx, dir, stories); err != nil {
		return nil, nil, err
	}
	v, err := s.auditStories(ctx, stories)
	return s, v, err
}
