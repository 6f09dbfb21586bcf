package preview

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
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
	// messagesFetched leaves enough before a draft that was sent a moment ago.
	messagesFetched = 3 * messagesShown
)

var errNoLogin = errors.New("it needs a login")

// A Source looks up what drafts are about. It remembers each name for as long as
// it lives, and is safe for concurrent use.
type Source struct {
	// Client returns a client to read with. One that is not logged in finds no
	// conversations or display names, and only the handles on its own server.
	Client func() (*atclient.APIClient, error)

	people        sync.Map // a Person by DID
	posts         sync.Map // a fetched[Post] by URI
	conversations sync.Map // a fetched[Conversation] by ID
}

type fetched[T any] struct {
	value T
	at    time.Time
}

// recall returns what known has under key if that was fetched after since, and
// otherwise fetches it.
func recall[T any](ctx context.Context, known *sync.Map, key string, since time.Time, fetch func() T) T {
	if f, ok := known.Load(key); ok && f.(fetched[T]).at.After(since) {
		return f.(fetched[T]).value
	}
	f := fetched[T]{at: time.Now()}
	f.value = fetch()
	if ctx.Err() == nil {
		known.Store(key, f)
	}
	return f.value
}

// Fill adds names to d, and the posts and the conversation that it points at, as
// they are now. What cannot be fetched gets a Note, or keeps its DID.
func (s *Source) Fill(ctx context.Context, d *Draft) { s.FillSince(ctx, d, time.Now()) }

// FillSince is [Source.Fill], but makes do with what was fetched after since.
func (s *Source) FillSince(ctx context.Context, d *Draft, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(atOnce)
	do := func(fetch func()) {
		group.Go(func() error {
			fetch()
			return nil
		})
	}
	for _, p := range []*Post{d.Post, d.Quote} {
		if p != nil && p.URL() != "" && !p.Unsent {
			do(func() { *p = recall(ctx, &s.posts, p.URI.String(), since, func() Post { return s.post(ctx, p.URI) }) })
		}
	}
	if c := d.Conversation; c != nil {
		do(func() {
			*c = *recall(ctx, &s.conversations, c.ID, since, func() Conversation { return s.Conversation(ctx, c.ID) }).before(d)
		})
	}
	people := []*Person{&d.Account, d.Person}
	for _, l := range d.Links {
		people = append(people, l.Mention)
	}
	for _, f := range slices.Concat(d.Refusals, d.Holds, d.Lints) {
		people = append(people, f.People()...)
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
	answer, answered := errors.AsType[*atclient.APIError](err)
	switch {
	case errors.Is(err, errNoLogin):
		return "not fetched: " + err.Error()
	case !answered:
		return "not fetched: the server did not answer"
	case answer.Name == "RecordNotFound":
		return "that post is not there"
	}
	return "not fetched: the server would not give it"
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
		err = c.Get(ctx, "com.atproto.repo.describeRepo", map[string]any{"repo": did.String()}, &out)
		if !out.HandleIsCorrect {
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
	return Person{p.DID, p.Handle, Clip(p.DisplayName)}
}

func (s *Source) post(ctx context.Context, uri syntax.ATURI) Post {
	p := *postAt(uri)
	var out struct{ Value json.RawMessage }
	c, err := s.Client()
	if err == nil {
		params := map[string]any{"repo": uri.Authority().String(), "collection": uri.Collection().String(), "rkey": uri.RecordKey().String()}
		err = c.Get(ctx, "com.atproto.repo.getRecord", params, &out)
	}
	p.Author = s.Person(ctx, p.Author.DID)
	if err != nil {
		p.Note = noteOf(err)
		return p
	}
	// A struct would also take "Text", which no reader of the post is shown.
	var record map[string]any
	_ = json.Unmarshal(out.Value, &record) // What is not a record has no text.
	text, _ := record["text"].(string)
	room := newRoom()
	p.Text = Mark(room.take(text))
	p.Media = readMedia(out.Value, p.Author.DID, uri, room)
	p.Quote = readEmbed(out.Value).quote()
	return p
}

type messageView struct {
	Type     string `json:"$type"`
	ID, Text string
	Sender   profile
	SentAt   time.Time
	Embed    struct{ Record struct{ URI string } }
}

// Conversation returns a conversation as it is now.
func (s *Source) Conversation(ctx context.Context, id string) Conversation {
	convo := Conversation{ID: id}
	var (
		about struct{ Convo struct{ Members []profile } }
		said  struct{ Messages []messageView }
	)
	if err := s.askChat(ctx, "chat.bsky.convo.getConvo", map[string]any{"convoId": id}, &about); err != nil {
		convo.Note = noteOf(err)
		return convo
	}
	members := map[syntax.DID]Person{}
	for _, m := range about.Convo.Members {
		convo.Members = append(convo.Members, m.person())
		members[m.DID] = m.person()
	}
	if err := s.askChat(ctx, "chat.bsky.convo.getMessages", map[string]any{"convoId": id, "limit": messagesFetched}, &said); err != nil {
		convo.Note = noteOf(err)
		return convo
	}
	for _, view := range slices.Backward(said.Messages) {
		if !strings.HasSuffix(view.Type, "#messageView") {
			continue // It was deleted, or says that someone left.
		}
		sender, listed := members[view.Sender.DID]
		if !listed {
			sender = s.Person(ctx, view.Sender.DID)
		}
		m := Message{ID: view.ID, Sender: sender, At: view.SentAt, Text: Mark(newRoom().take(view.Text))}
		if uri, err := syntax.ParseATURI(view.Embed.Record.URI); err == nil {
			m.Quote = postAt(uri)
		}
		convo.Messages = append(convo.Messages, m)
	}
	return convo
}

func (s *Source) askChat(ctx context.Context, method syntax.NSID, params map[string]any, out any) error {
	c, err := s.Client()
	if err != nil {
		return err
	}
	if c.Auth == nil {
		return errNoLogin
	}
	return c.WithService(lookup.ChatProxy).Get(ctx, method, params, out)
}
