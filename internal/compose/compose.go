// Package compose makes whole records of items: it fills in the strong refs,
// the reply root, the facets and the embed.
package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A Composer makes the records of one account's items.
type Composer struct {
	Finder  *lookup.Finder
	Account syntax.DID
	NewKey  func() string // returns a fresh rkey, later than the one before
	// Waiting returns the account's post that has an address and has yet to be sent, or nil.
	Waiting func(context.Context, syntax.ATURI) (*batchctx.Fetched, error)
}

// A Composition is the drafts made of some items, or what is wrong with them.
type Composition struct {
	Drafts []ledger.Draft
	// Files has the images that the drafts name in their Blobs, by CID. They
	// must be uploaded before those drafts are written.
	Files map[string]picture.Picture
	// Faults has every item that cannot be made into a record.
	Faults []batchctx.Violation
	// Missing is a failed lookup that left a record incomplete. The guards
	// can still say what else is wrong, but the record must not be sealed.
	Missing error
}

// A prepared item has everything for its record that does not depend on the other items.
type prepared struct {
	spec          draft.Spec
	target, quote namedPost
	content       operation.Content
	// missing is a failed lookup that leaves the record incomplete, and err leaves no record.
	missing, err error
}

// A namedPost is one that an item points at. Its URI is "" if there is none.
type namedPost struct {
	lookup.Target
	waiting *batchctx.Fetched // set if it is a draft
}

// Compose makes a draft of each item. Its error is a failed lookup without
// which an item could not even be read.
func (c *Composer) Compose(ctx context.Context, items []batchctx.Item) (out Composition, failed error) {
	// Rkeys are given in order, and a thread's later posts name the earlier.
	threads := threads{}
	var gates []ledger.Draft
	out.Files = map[string]picture.Picture{}
	for i, p := range c.prepare(ctx, items) {
		var d ledger.Draft
		err := errors.Join(p.err, threads.link(&p))
		if err == nil {
			d, err = c.draft(ctx, p)
		}
		for _, file := range pictures(p.content.Embed) {
			out.Files[file.CID], d.Blobs = file, append(d.Blobs, file.CID)
		}
		out.Drafts = append(out.Drafts, d)
		threads.extend(p, d.Op, c.Account)
		if err == nil && p.spec.Replies != nil {
			var gate operation.Op
			gate, err = c.threadgate(d.Op, p.spec.Replies)
			gates = append(gates, ledger.Draft{Op: gate})
		}
		switch {
		case errors.As(err, new(BadInput)):
			out.Faults = append(out.Faults, batchctx.Violation{Items: []int{i}, Message: fmt.Sprintf("item %d: %v", i+1, err)})
		case err != nil:
			failed = fmt.Errorf("item %d: %w", i+1, err)
		case p.missing != nil:
			out.Missing = fmt.Errorf("item %d: %w", i+1, p.missing)
		}
	}
	out.Drafts = append(out.Drafts, gates...)
	return out, failed
}

// prepare makes the lookups of all items at once. The posts that they point at share
// requests, and meanwhile each item looks up its own mentions and conversation.
func (c *Composer) prepare(ctx context.Context, items []batchctx.Item) []prepared {
	all := make([]prepared, len(items))
	var located, filled sync.WaitGroup
	located.Add(len(items))
	for i, item := range items {
		p := &all[i]
		p.spec = draft.Item(item).Spec()
		filled.Go(func() {
			p.err = c.locate(ctx, p)
			located.Done()
			if p.err == nil {
				p.err = c.fill(ctx, p)
			}
		})
	}
	located.Wait()
	var targets []lookup.Target
	for i := range all {
		for _, post := range []namedPost{all[i].target, all[i].quote} {
			if post.URI != "" && post.waiting == nil && all[i].spec.Form != draft.Delete {
				targets = append(targets, post.Target)
			}
		}
	}
	c.Finder.Fetch(ctx, targets)
	filled.Wait()

	for i := range all {
		if p := &all[i]; p.err == nil && p.spec.Form != draft.Delete {
			var unseen, unquoted error
			p.content.Parent, p.content.Root, unseen = c.strongRefs(ctx, p.target)
			p.content.Embed.Quote, _, unquoted = c.strongRefs(ctx, p.quote)
			p.missing = errors.Join(unseen, unquoted, p.missing)
		}
	}
	return all
}

// locate finds the addresses of p's target and quote.
func (c *Composer) locate(ctx context.Context, p *prepared) (err error) {
	switch spec := p.spec; {
	case spec.Err != nil:
		return BadInput{spec.Err}
	case spec.Form == 0:
		return badInputf("it is the zero Item; make one with a function of package batchctx")
	case len(spec.Text) > operation.MaxBytes:
		return errTooLong
	case spec.Form == draft.Delete:
		p.target.URI, err = ParseTarget(ctx, c.Finder, spec.Target)
	case spec.Form == draft.Repost, spec.Form == draft.Text && spec.Target != "":
		p.target, err = c.namedPost(ctx, "the target", spec.Target)
		p.target.Fresh = spec.Form == draft.Repost
	}
	if err == nil && p.spec.Embed.Quote != "" {
		p.quote, err = c.namedPost(ctx, "the quoted record", p.spec.Embed.Quote)
	}
	return err
}

var errTooLong = badInputf("its text is over the limit of %d bytes", operation.MaxBytes)

// namedPost reads the name of a post. what says which post that is, for an error.
func (c *Composer) namedPost(ctx context.Context, what, name string) (post namedPost, err error) {
	uri, err := ParseTarget(ctx, c.Finder, name)
	switch {
	case err != nil:
		return post, err
	case uri.Collection() != operation.Posts:
		return post, badInputf("%s %s is not a post", what, uri)
	case uri.Authority().String() == c.Account.String():
		post.waiting, err = c.Waiting(ctx, uri)
	}
	post.URI = uri
	return post, err
}

// fill gives p its content, apart from the posts that it points at.
func (c *Composer) fill(ctx context.Context, p *prepared) (err error) {
	if p.spec.Form == draft.Message {
		if err := c.Finder.FetchMembers(ctx, c.Account, p.spec.Target); lookup.Denied(err, "InvalidConvo") {
			return BadInput{err}
		}
	}
	p.content.Langs = p.spec.Langs
	p.content.Text, p.content.Facets, p.missing = c.richText(ctx, p.spec)
	p.content.Embed, err = media(p.spec.Embed)
	return err
}

// strongRefs returns a reference to a post, and to its thread's root. Where the post
// cannot be seen they have no CID, and it is for a guard to say whether it is gone.
func (c *Composer) strongRefs(ctx context.Context, named namedPost) (target, root batchctx.Ref, err error) {
	post := named.waiting
	if post == nil && named.URI != "" {
		post, err = c.Finder.Record(ctx, named.Target)
	}
	if post == nil {
		post = &batchctx.Fetched{Ref: batchctx.Ref{URI: named.URI}}
	}
	return post.Ref, cmp.Or(post.Root, post.Ref), err
}

// richText returns an item's text as it is posted, and its facets. It leaves as
// plain text a mention of a handle that nobody has.
func (c *Composer) richText(ctx context.Context, spec draft.Spec) (text string, facets []batchctx.Facet, err error) {
	var found []batchctx.Facet
	if text = spec.Text; spec.ShortLinks {
		text, found = richtext.Shorten(text)
	} else {
		found = richtext.Detect(text)
	}
	if len(text) > richtext.MessageBytes {
		return text, nil, nil // No server takes it, so it is not worth a lookup.
	}
	for _, f := range found {
		if f.Mention != "" {
			did, err := c.Finder.Resolve(ctx, syntax.Handle(f.Mention))
			if err != nil {
				return text, facets, err
			}
			if f.Mention = did.String(); did == "" {
				continue
			}
		}
		facets = append(facets, f)
	}
	return text, facets, nil
}

// owns reports whether uri is in the account's repo, or may be: an offline check
// cannot resolve a handle.
func (c *Composer) owns(uri syntax.ATURI) bool {
	owner := uri.Authority().String()
	return owner == c.Account.String() || strings.Contains(owner+c.Account.String(), lookup.Unresolved)
}

func (c *Composer) draft(ctx context.Context, p prepared) (d ledger.Draft, err error) {
	spec := p.spec
	d = ledger.Draft{Labels: spec.Labels, AllowBot: spec.AllowBot, Ask: spec.Ask, SendAt: spec.SendAt, Whole: spec.Record != nil}
	switch uri := p.target.URI; spec.Form {
	case draft.Text:
		d.Op, err = operation.Op{Action: operation.Create, Collection: operation.Posts}.WithContent(p.content)
	case draft.Message:
		message := operation.Op{Action: operation.Message, Convo: spec.Target}
		if d.Whole {
			d.Op, err = operation.NewRecord(message, spec.Record)
		} else {
			d.Op, err = message.WithContent(p.content)
		}
	case draft.Repost:
		d.Op, err = operation.NewRepost(p.content.Parent)
	case draft.Record:
		if d.Op, err = operation.NewRecord(operation.Op{Action: operation.Create, Collection: spec.Collection}, spec.Record); err == nil {
			d.RKey, err = c.requiredKey(d.Op)
		}
	case draft.Put:
		d.Op, err = operation.NewRecord(operation.Op{Action: operation.Put, Collection: spec.Collection, RKey: spec.RKey}, spec.Record)
	case draft.Delete:
		d.Op = operation.Op{Action: operation.Delete, Collection: uri.Collection().String(), RKey: uri.RecordKey().String()}
		if !c.owns(uri) {
			err = fmt.Errorf("%s is not a record of this account, %s", uri, c.Account)
		}
	}
	if err == nil {
		err = d.Validate()
	}
	if err != nil {
		return d, BadInput{err}
	}
	d.Op, err = Resolved(ctx, c.Finder, c.Account, WithPostKey(d.Op, c.NewKey))
	return d, err
}

// WithPostKey gives a new post its rkey before it is sealed, so that the next
// post of its thread can name it. Other records get theirs when claimed: the PDS
// loses a like or a repost that comes under an older rkey than an identical one.
func WithPostKey(op operation.Op, newKey func() string) operation.Op {
	if op.IsNewPost() && op.RKey == "" {
		op.RKey = newKey()
	}
	return op
}

// threads holds what the next post of each thread answers.
type threads map[*draft.Thread]threadEnd

type threadEnd struct {
	length     int
	last, root batchctx.Ref
}

// link points a post of a thread at the one before it.
func (t threads) link(p *prepared) error {
	end := t[p.spec.Thread]
	if p.spec.Thread != nil && p.spec.Position != end.length {
		return badInputf("it is post %d of a thread; seal a thread's posts once each, together and in order", p.spec.Position+1)
	}
	if p.spec.Position > 0 {
		p.content.Parent, p.content.Root = end.last, end.root
	}
	return nil
}

func (t threads) extend(p prepared, op operation.Op, account syntax.DID) {
	if p.spec.Thread == nil {
		return
	}
	cid, _ := op.CID() // Provisional until the post has its createdAt.
	last := batchctx.Ref{URI: op.URI(account), CID: cid}
	t[p.spec.Thread] = threadEnd{p.spec.Position + 1, last, cmp.Or(p.content.Root, last)}
}

// media prepares the images or the card.
func media(spec draft.Embed) (e operation.Embed, err error) {
	switch n := len(spec.Images); {
	case n > picture.MaxImages:
		return e, badInputf("it has %d images and the limit is %d", n, picture.MaxImages)
	case n > 0 && spec.Card != nil:
		return e, badInputf("it has both images and a card, and a post shows only one of them; drop one, or make the image the card's thumbnail")
	case spec.Thumbnail != nil && spec.Card == nil:
		return e, badInputf("it has a thumbnail and no card; add the card, or make the thumbnail an image")
	}
	for i, image := range spec.Images {
		p, err := picture.Prepare([]byte(image.Data), picture.MaxBytes)
		if err != nil {
			return e, badInputf("image %d %w", i+1, err)
		}
		e.Images = append(e.Images, operation.Image{Picture: p, Alt: image.Alt})
	}
	if card := spec.Card; card != nil {
		if !isWebAddress(card.URI) {
			return e, badInputf("its card leads to %.300q, which is not a web address; begin it with https:// and write a space as %%20", card.URI)
		}
		e.Card = batchctx.Card{URI: card.URI, Title: card.Title, Description: card.Description}
	}
	if spec.Thumbnail != nil {
		p, err := picture.Prepare([]byte(spec.Thumbnail.Data), picture.MaxThumbnailBytes)
		if err != nil {
			return e, badInputf("its card's thumbnail %w", err)
		}
		e.Thumbnail = &p
	}
	return e, nil
}

func isWebAddress(uri string) bool {
	u, err := url.Parse(uri)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" && !strings.ContainsFunc(uri, unicode.IsSpace)
}

// pictures returns the files that e names.
func pictures(e operation.Embed) (all []picture.Picture) {
	for _, image := range e.Images {
		all = append(all, image.Picture)
	}
	if e.Thumbnail != nil {
		all = append(all, *e.Thumbnail)
	}
	return all
}

// requiredKey returns the one rkey under which a new record has any effect, or
// "" if any will do.
func (c *Composer) requiredKey(op operation.Op) (string, error) {
	switch op.Collection {
	case operation.Statuses:
		return "self", nil
	case operation.Threadgates, operation.Postgates:
		var gate struct {
			Post syntax.ATURI `json:"post"`
		}
		if json.Unmarshal(op.Record, &gate) != nil || gate.Post.Collection() != operation.Posts || gate.Post.RecordKey() == "" {
			return "", fmt.Errorf(`a record of %s needs the AT-URI of its post as "post"`, op.Collection)
		}
		if !c.owns(gate.Post) {
			return "", fmt.Errorf("a gate only works on the account's own post, named by its DID, %s; this one names %s", c.Account, gate.Post)
		}
		return gate.Post.RecordKey().String(), nil
	}
	return "", nil
}

// threadgate returns the gate that lets only some groups of people reply to post.
func (c *Composer) threadgate(post operation.Op, who []string) (operation.Op, error) {
	if !post.IsTopLevelPost() {
		return operation.Op{}, badInputf("only a top-level post can limit who replies, since that holds for its whole thread")
	}
	ruleOf := map[batchctx.Replier]string{batchctx.Mentioned: "mentionRule", batchctx.Following: "followingRule", batchctx.Followers: "followerRule"}
	var rules []string
	for _, group := range who {
		rule, ok := ruleOf[batchctx.Replier(group)]
		if !ok {
			return operation.Op{}, badInputf(`%.40q is not a group that may reply; there are "mentioned", "following" and "followers"`, group)
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	return operation.NewThreadgate(post.URI(c.Account), rules), nil
}
