package preview

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/internal/lookup"
)

const (
	// The owner is waiting, and can decide without what is late.
	timeout = 10 * time.Second
	atOnce  = 8
)

// A Source looks up what drafts are about. It remembers each name for as long as
// it lives, and is safe for concurrent use.
type Source struct {
	// Client returns a client to read with. One that is not logged in finds no
	// conversations or display names, and only the handles on its own server.
	Client func() (*atclient.APIClient, error)

	people sync.Map // a Person by DID
}

// Fill adds names to d, and the posts and the conversation that it points at.
// What cannot be fetched gets a Note, or keeps its DID.
func (s *Source) Fill(ctx context.Context, d *Draft) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(atOnce)
	do := func(fetch func()) { group.Go(func() error { fetch(); return nil }) }
	people := []*Person{&d.Account, d.Person}
	for _, p := range []*Post{d.Post, d.Quote} {
		if p != nil && p.URL() != "" {
			people = append(people, &p.Author)
			do(func() { p.Note = noteOf(s.post(ctx, p)) })
		}
	}
	if c := d.Conversation; c != nil {
		do(func() { c.Note = noteOf(s.conversation(ctx, c)) })
	}
	for _, l := range d.Links {
		people = append(people, l.Mention)
	}
	for _, p := range people {
		if p != nil {
			do(func() { *p = s.Person(ctx, p.DID) })
		}
	}
	_ = group.Wait() // Nothing returns an error.
	for i, l := range d.Links {
		if l.Mention != nil {
			d.Links[i].Plain = strings.EqualFold(l.Text, l.Mention.String())
		}
	}
}

func noteOf(err error) string {
	if e, ok := errors.AsType[*atclient.APIError](err); ok && e.Name == "RecordNotFound" {
		return "that post is not there"
	} else if err != nil {
		return "not fetched: " + err.Error()
	}
	return ""
}

// Person returns as much as can be found of an account.
func (s *Source) Person(ctx context.Context, did syntax.DID) Person {
	if known, ok := s.people.Load(did); ok {
		return known.(Person)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var out struct {
		profile
		HandleIsCorrect bool
	}
	c, err := s.Client()
	switch {
	case err != nil:
	case c.Auth != nil:
		err = c.Get(ctx, "app.bsky.actor.getProfile", map[string]any{"actor": did.String()}, &out)
	default:
		if err = c.Get(ctx, "com.atproto.repo.describeRepo", map[string]any{"repo": did.String()}, &out); !out.HandleIsCorrect {
			out.Handle = ""
		}
	}
	if err != nil {
		return Person{DID: did}
	}
	out.DID = did
	s.people.Store(did, out.person())
	return out.person()
}

// The answers are read into structs of their own, since indigo's fail on an
// embed that they do not know.

type profile struct {
	DID                 syntax.DID
	Handle, DisplayName string
}

func (p profile) person() Person {
	if handle, err := syntax.ParseHandle(p.Handle); err != nil || handle.IsInvalidHandle() {
		p.Handle = ""
	}
	return Person{p.DID, p.Handle, p.DisplayName}
}

func (s *Source) post(ctx context.Context, p *Post) error {
	c, err := s.Client()
	if err != nil {
		return err
	}
	var out struct {
		Value map[string]any `json:"value"`
	}
	params := map[string]any{"repo": p.URI.Authority().String(), "collection": p.URI.Collection().String(), "rkey": p.URI.RecordKey().String()}
	err = c.Get(ctx, "com.atproto.repo.getRecord", params, &out)
	// A struct would also take "Text", which no reader of the post is shown.
	text, _ := out.Value["text"].(string)
	p.Text = Mark(text)
	return err
}

func (s *Source) conversation(ctx context.Context, convo *Conversation) error {
	c, err := s.Client()
	if err != nil {
		return err
	} else if c.Auth == nil {
		return errors.New("a conversation needs a login")
	}
	var out struct {
		Convo struct {
			Members     []profile
			LastMessage struct {
				Text   string
				Sender profile
			}
		}
	}
	if err := c.WithService(lookup.ChatProxy).Get(ctx, "chat.bsky.convo.getConvo", map[string]any{"convoId": convo.ID}, &out); err != nil {
		return err
	}
	last := out.Convo.LastMessage
	convo.Last, convo.Sender, convo.Members = Mark(last.Text), last.Sender.person(), nil
	for _, m := range out.Convo.Members {
		if convo.Members = append(convo.Members, m.person()); m.DID == last.Sender.DID {
			convo.Sender = m.person()
		}
	}
	return nil
}
