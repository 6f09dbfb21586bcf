package batchctx

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/internal/draft"
)

// An Item is one write that an agent wants to make.
//
// Items are immutable and safe to share. Their constructors never fail: a bad
// argument, like the zero Item, is reported when the item is sealed. A target
// is an AT-URI or a bsky.app post URL, with a DID or a handle in it.
type Item draft.Item

// Post is a top-level post.
func Post(text string) Item {
	return item(draft.Spec{Form: draft.Text, Text: text})
}

// Reply is a post that answers the post parent.
func Reply(parent, text string) Item {
	s := draft.Spec{Form: draft.Text, Target: parent, Text: text}
	if parent == "" {
		s.Err = errors.New("a reply needs the post that it answers")
	}
	return item(s)
}

// Thread is a chain of posts, each answering the one before. The first answers
// parent, or is a top-level post if parent is "". Seal the items together and
// in order.
func Thread(parent string, texts ...string) []Item {
	thread := &draft.Thread{Len: len(texts)}
	items := make([]Item, len(texts))
	for i, text := range texts {
		items[i] = item(draft.Spec{Form: draft.Text, Target: parent, Text: text, Thread: thread, Position: i})
		parent = ""
	}
	return items
}

// Repost is a repost of the post subject, as it reads when it is sealed.
func Repost(subject string) Item {
	return item(draft.Spec{Form: draft.Repost, Target: subject})
}

// Message is a direct message in an existing conversation.
func Message(convoID, text string) Item {
	return item(draft.Spec{Form: draft.Message, Target: convoID, Text: text})
}

// MessageRecord is like [Message] for a whole message, such as indigo's
// chat.ConvoDefs_MessageInput: one that answers another with replyTo, or has an
// embed or facets of its own. The message is copied as in [Record].
func MessageRecord(convoID string, message any) Item {
	return whole(draft.Spec{Form: draft.Message, Target: convoID}, message)
}

// Record is the creation of a whole record: a post with a video, a like, a
// follow, or a record of any other lexicon. The record is anything that
// encoding/json marshals to an object. It is copied at once, so later changes
// to it have no effect. A threadgate or postgate gets the rkey of its post.
func Record(collection string, record any) Item {
	return whole(draft.Spec{Form: draft.Record, Collection: collection}, record)
}

// Put is like [Record], but creates or replaces the record at rkey.
func Put(collection, rkey string, record any) Item {
	return whole(draft.Spec{Form: draft.Put, Collection: collection, RKey: rkey}, record)
}

// Delete is the deletion of one of the account's own records.
func Delete(uri string) Item {
	return item(draft.Spec{Form: draft.Delete, Target: uri})
}

// WithLabel returns the item with a label, which the ledger records and
// reports can be split by. Guards never see labels.
func (i Item) WithLabel(key, value string) Item {
	s := draft.Item(i).Spec()
	labels := make(map[string]string, len(s.Labels)+1)
	maps.Copy(labels, s.Labels)
	labels[key] = value
	s.Labels = labels
	return item(s)
}

// AllowBot returns the item excused from the known-bot guard, and from no
// other. The reason is recorded and must not be blank.
func (i Item) AllowBot(reason string) Item {
	s := draft.Item(i).Spec()
	s.AllowBot = strings.TrimSpace(reason)
	if s.AllowBot == "" {
		s.Err = errors.New("AllowBot needs a reason that is not blank")
	}
	return item(s)
}

func whole(s draft.Spec, record any) Item {
	var err error
	if s.Record, err = json.Marshal(record); err != nil {
		s.Err = fmt.Errorf("the record cannot be written as JSON: %w", err)
	} else if string(s.Record) == "null" {
		s.Err = errors.New("the record is nil")
	}
	return item(s)
}

func item(s draft.Spec) Item { return Item(draft.NewItem(s)) }

// SendAt returns the item scheduled for t. The guards judge it when it is sealed and
// again when it is sent, and a post is dated then. A thread goes at the latest time
// that any of its posts has. A time never replaces an approval or shortens a delay.
//
// Nothing in the library waits for the time. A running gateway sends what is due, and
// so does guardedxrpc.ResumeAll.
func (i Item) SendAt(t time.Time) Item {
	s := draft.Item(i).Spec()
	s.SendAt = t.UTC()
	if t.IsZero() {
		s.Err = errors.New("SendAt needs a time that is not zero")
	}
	return item(s)
}

// Ask returns the item waiting for the owner, whatever the policy says. The owner is
// shown the reason, which must not be blank.
func (i Item) Ask(reason string) Item {
	s := draft.Item(i).Spec()
	s.Ask = strings.TrimSpace(reason)
	if s.Ask == "" {
		s.Err = errors.New("Ask needs a reason that is not blank")
	}
	return item(s)
}
