package preview

import (
	"net/url"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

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
func (p Person) URL() string {
	if p.Handle == "" {
		return site + "/profile/" + p.DID.String()
	}
	return site + "/profile/" + p.Handle
}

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

// before returns c as it goes with d: the messages that d would follow, or did.
func (c Conversation) before(d *Draft) *Conversation {
	end := len(c.Messages)
	if d.MessageID != "" {
		end = max(0, slices.IndexFunc(c.Messages, func(m Message) bool { return m.ID == d.MessageID }))
	}
	c.Messages = slices.Clone(c.Messages[max(0, end-messagesShown):end])
	for i, m := range c.Messages {
		c.Messages[i].Unanswered = m.Sender.DID != d.Account.DID && m.At.After(d.Sealed)
	}
	return &c
}
