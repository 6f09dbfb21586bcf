package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Person is an account. Only its DID is known until it is looked up.
type Person struct {
	DID    syntax.DID
	Handle string
	Name   string // chosen freely, so it proves nothing
}

// String returns the handle, with its @, or else the DID.
func (p Person) String() string {
	if p.Handle == "" {
		return p.DID.String()
	}
	return "@" + p.Handle
}

// URL returns the address of the person's profile.
func (p Person) URL() string { return site + "/profile/" + cmp.Or(p.Handle, p.DID.String()) }

// A Post is a record that a draft points at, as the platform has it now.
type Post struct {
	URI    syntax.ATURI
	Author Person
	Text   Text
	Media
	Quote *Post  // which is not fetched
	Note  string // why it could not be fetched
	// Unsent says that it is a draft of the same batch, so there is nothing to fetch.
	Unsent bool
}

func postAt(uri syntax.ATURI) *Post {
	return &Post{URI: uri, Author: Person{DID: syntax.DID(uri.Authority())}}
}

// ParsePost returns the record at uri, yet to be fetched, or nil unless that is an AT-URI.
func ParsePost(uri string) *Post {
	parsed, err := syntax.ParseATURI(uri)
	if err != nil {
		return nil
	}
	return postAt(parsed)
}

// URL returns the address of the post, or "" for another kind of record.
func (p Post) URL() string {
	if p.URI.Collection() != operation.Posts {
		return ""
	}
	return p.Author.URL() + "/post/" + p.URI.RecordKey().String()
}

// messagesShown is how many of a conversation's messages go with a draft.
const messagesShown = 4

// A Conversation is where a message would go.
type Conversation struct {
	ID       string
	Members  []Person  // a large group's are not all listed
	Messages []Message // its latest, oldest first
	Note     string    // why it could not be fetched
}

// URL returns the address of the conversation.
func (c Conversation) URL() string { return site + "/messages/" + url.PathEscape(c.ID) }

// A Message is one of a conversation's.
type Message struct {
	ID     string
	Sender Person
	At     time.Time
	Text   Text
	Quote  *Post // which is not fetched
	// Unanswered says that someone else wrote it after the draft was made.
	Unanswered bool
}

// Incoming returns the latest message that account did not write, or nil.
func (c Conversation) Incoming(account syntax.DID) *Message {
	for _, m := range slices.Backward(c.Messages) {
		if m.Sender.DID != account {
			return &m
		}
	}
	return nil
}

// HasUnanswered reports whether someone else has written since the draft was made.
func (c Conversation) HasUnanswered() bool {
	return slices.ContainsFunc(c.Messages, func(m Message) bool { return m.Unanswered })
}

// keepMessagesBefore keeps the few that d would follow, or did.
func (c *Conversation) keepMessagesBefore(d *Draft) {
	end := len(c.Messages)
	if d.MessageID != "" {
		end = max(0, slices.IndexFunc(c.Messages, func(m Message) bool { return m.ID == d.MessageID }))
	}
	c.Messages = c.Messages[max(0, end-messagesShown):end]
	for i, m := range c.Messages {
		c.Messages[i].Unanswered = m.Sender.DID != d.Account.DID && m.At.After(d.Sealed)
	}
}

const (
	// The owner is waiting, and can decide without what is late.
	timeout = 10 * time.Second
	atOnce  = 8
	// messagesFetched leaves enough before a draft that was sent a moment ago.
	messagesFetched = 3 * messagesShown

	reuseNamesFor         = 10 * time.Minute
	reusePostsFor         = 2 * time.Minute
	reuseConversationsFor = 15 * time.Second
	cacheSize             = 1000
)

var errNoLogin = errors.New("it needs a login")

// A Source looks up what drafts are about. It is safe for concurrent use.
type Source struct {
	// Client returns a client to read with. One that is not logged in finds no
	// conversations or display names, and only the handles on its own server.
	Client func() (*atclient.APIClient, error)

	mu      sync.Mutex
	answers map[string]answer // by request; it is emptied whenever it is full
}

type answer struct {
	body json.RawMessage
	at   time.Time
}

type params = map[string]any

// get makes a request, unless the same was answered within maxAge. It reads into
// structs of our own, since indigo's fail on an embed that they do not know.
func (s *Source) get(ctx context.Context, maxAge time.Duration, method syntax.NSID, p params, out any) error {
	key := fmt.Sprint(method, p)
	s.mu.Lock()
	known := s.answers[key]
	s.mu.Unlock()
	if time.Since(known.at) < maxAge {
		return json.Unmarshal(known.body, out)
	}
	c, err := s.Client()
	if err != nil {
		return err
	}
	if c.Auth == nil && !strings.HasPrefix(method.String(), "com.atproto.") {
		return errNoLogin
	}
	if strings.HasPrefix(method.String(), "chat.") {
		c = c.WithService(lookup.ChatProxy)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	fresh := answer{at: time.Now()}
	err = c.Get(ctx, method, p, &fresh.body)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.answers, key) // An older answer would bring back a post that has been deleted.
	if err != nil {
		return err
	}
	if s.answers == nil || len(s.answers) >= cacheSize {
		s.answers = map[string]answer{}
	}
	if len(fresh.body) <= draftBytes {
		s.answers[key] = fresh
	}
	return json.Unmarshal(fresh.body, out)
}

// each visits values, several at once.
func each[T any](values []T, visit func(T)) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, v := range values {
		group.Go(func() error {
			visit(v)
			return nil
		})
	}
	_ = group.Wait() // Nothing returns an error.
}

// Fill adds names to drafts, and the posts and the conversations that they point at, as
// those are now. What cannot be fetched gets a Note, or keeps its DID.
func (s *Source) Fill(ctx context.Context, drafts ...*Draft) { s.fill(ctx, drafts, 0, 0) }

// Refill is [Source.Fill] for a screen that is fetched again and again. It makes do with
// what was fetched a short time ago.
func (s *Source) Refill(ctx context.Context, drafts ...*Draft) {
	s.fill(ctx, drafts, reusePostsFor, reuseConversationsFor)
}

func (s *Source) fill(ctx context.Context, drafts []*Draft, postAge, conversationAge time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	each(drafts, func(d *Draft) {
		for _, p := range []*Post{d.Post, d.Quote} {
			if p != nil && p.URL() != "" && !p.Unsent {
				s.readPost(ctx, postAge, p)
			}
		}
		if c := d.Conversation; c != nil {
			s.readConversation(ctx, conversationAge, c)
			c.keepMessagesBefore(d)
		}
		s.Name(ctx, d.People()...)
		for i, l := range d.Links {
			if l.Mention != nil {
				d.Links[i].Plain = strings.EqualFold(l.Text, l.Mention.String())
			}
		}
	})
}

// Name completes people of whom only the DID is known.
func (s *Source) Name(ctx context.Context, people ...*Person) {
	each(people, func(p *Person) { *p = s.Person(ctx, p.DID) })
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
	var out struct {
		profile
		HandleIsCorrect bool
	}
	if errors.Is(s.get(ctx, reuseNamesFor, "app.bsky.actor.getProfile", params{"actor": did.String()}, &out), errNoLogin) {
		err := s.get(ctx, reuseNamesFor, "com.atproto.repo.describeRepo", params{"repo": did.String()}, &out)
		if err != nil || !out.HandleIsCorrect {
			out.Handle = ""
		}
	}
	out.DID = did
	return out.person()
}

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

func (s *Source) readPost(ctx context.Context, maxAge time.Duration, p *Post) {
	var out struct{ Value json.RawMessage }
	address := params{"repo": p.URI.Authority().String(), "collection": operation.Posts, "rkey": p.URI.RecordKey().String()}
	if err := s.get(ctx, maxAge, "com.atproto.repo.getRecord", address, &out); err != nil {
		p.Note = noteOf(err)
		return
	}
	// A struct would also take "Text", which no reader of the post is shown.
	var record map[string]any
	_ = json.Unmarshal(out.Value, &record) // What is not a record has no text.
	text, _ := record["text"].(string)
	room := newRoom()
	p.Text = Mark(room.take(text))
	embed := readEmbed(out.Value)
	p.Media, p.Quote = embed.media(p.Author.DID, p.URI, room), embed.quote()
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
	c := Conversation{ID: id}
	s.readConversation(ctx, 0, &c)
	return c
}

func (s *Source) readConversation(ctx context.Context, maxAge time.Duration, c *Conversation) {
	var out struct {
		Convo    struct{ Members []profile }
		Messages []messageView
	}
	err := s.get(ctx, maxAge, "chat.bsky.convo.getConvo", params{"convoId": c.ID}, &out)
	if err == nil {
		err = s.get(ctx, maxAge, "chat.bsky.convo.getMessages", params{"convoId": c.ID, "limit": messagesFetched}, &out)
	}
	*c = Conversation{ID: c.ID}
	if err != nil {
		c.Note = noteOf(err)
	}
	for _, m := range out.Convo.Members {
		c.Members = append(c.Members, m.person())
	}
	for _, view := range slices.Backward(out.Messages) {
		if strings.HasSuffix(view.Type, "#messageView") { // Others were deleted, or say that someone left.
			text, quote := Mark(newRoom().take(view.Text)), ParsePost(view.Embed.Record.URI)
			c.Messages = append(c.Messages, Message{ID: view.ID, Sender: s.member(ctx, c, view.Sender.DID), At: view.SentAt, Text: text, Quote: quote})
		}
	}
}

// member looks up only someone whom c does not list.
func (s *Source) member(ctx context.Context, c *Conversation, did syntax.DID) Person {
	if i := slices.IndexFunc(c.Members, func(p Person) bool { return p.DID == did }); i >= 0 {
		return c.Members[i]
	}
	return s.Person(ctx, did)
}
