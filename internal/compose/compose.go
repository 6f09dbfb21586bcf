// Package compose makes whole records of items: it fills in the strong refs,
// the reply root, the facets and the embed.
package compose

import (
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

// references is what an item's record points at.
type references struct {
	target, root batchctx.Ref
	text         string // as it is posted
	facets       []batchctx.Facet
	embed        operation.Embed
	missing, err error
}

// Compose makes a draft of each item. Its error is a failed lookup without
// which an item could not even be read.
func (c *Composer) Compose(ctx context.Context, items []batchctx.Item) (out Composition, failed error) {
	c.prefetch(ctx, items)
	refs, drafts := make([]references, len(items)), make([]ledger.Draft, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() {
			spec, r := draft.Item(item).Spec(), &refs[i]
			if *r = c.refer(ctx, spec); r.err == nil && spec.Position == 0 {
				drafts[i], r.err = c.draft(ctx, spec, *r)
			}
		})
	}
	wg.Wait()

	// Rkeys are given in order, and a thread's later posts name the earlier.
	threads := threads{}
	var gates []ledger.Draft
	out.Files = map[string]picture.Picture{}
	for i, item := range items {
		spec, r := draft.Item(item).Spec(), refs[i]
		err := errors.Join(r.err, threads.link(spec, &r))
		if err == nil && spec.Position > 0 {
			drafts[i], err = c.draft(ctx, spec, r)
		}
		drafts[i].Op = WithPostKey(drafts[i].Op, c.NewKey)
		for _, p := range pictures(r.embed) {
			out.Files[p.CID], drafts[i].Blobs = p, append(drafts[i].Blobs, p.CID)
		}
		threads.extend(spec, drafts[i].Op, r.root, c.Account)
		if err == nil && spec.Replies != nil {
			var gate operation.Op
			gate, err = c.threadgate(drafts[i].Op, spec.Replies)
			gates = append(gates, ledger.Draft{Op: gate})
		}
		switch {
		case errors.As(err, new(BadInput)):
			out.Faults = append(out.Faults, batchctx.Violation{Items: []int{i}, Message: fmt.Sprintf("item %d: %v", i+1, err)})
		case err != nil:
			failed = fmt.Errorf("item %d: %w", i+1, err)
		case r.missing != nil:
			out.Missing = fmt.Errorf("item %d: %w", i+1, r.missing)
		}
	}
	out.Drafts = slices.Concat(drafts, gates)
	return out, failed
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

// refer makes an item's lookups. Where the target cannot be seen, its reference
// has no CID, and it is for a guard to say whether the target is gone.
func (c *Composer) refer(ctx context.Context, spec draft.Spec) (r references) {
	switch {
	case spec.Err != nil:
		return references{err: BadInput{spec.Err}}
	case spec.Form == 0:
		return references{err: badInputf("it is the zero Item; make one with a function of package batchctx")}
	case len(spec.Text) > operation.MaxBytes:
		return references{err: badInputf("its text is over the limit of %d bytes", operation.MaxBytes)}
	case spec.Form == draft.Message:
		if _, err := c.Finder.Members(ctx, c.Account, spec.Target); lookup.Denied(err, "InvalidConvo") {
			return references{err: BadInput{err}}
		}
	case spec.Form == draft.Delete, spec.Form == draft.Repost, spec.Target != "":
		if r.target.URI, r.err = ParseTarget(ctx, c.Finder, spec.Target); r.err != nil || spec.Form == draft.Delete {
			return r
		}
		if r.target.URI.Collection() != operation.Posts {
			return references{err: badInputf("the target %s is not a post", r.target.URI)}
		}
		r.target, r.root, r.missing = c.strongRefs(ctx, r.target.URI, spec.Form == draft.Repost)
	}
	var unquoted, unmentioned error
	if r.embed, unquoted, r.err = c.embed(ctx, spec.Embed); r.err != nil {
		return r
	}
	r.text, r.facets, unmentioned = c.richText(ctx, spec)
	r.missing = errors.Join(r.missing, unquoted, unmentioned)
	return r
}

// strongRefs returns a reference to the post at uri, and to its thread's root.
func (c *Composer) strongRefs(ctx context.Context, uri syntax.ATURI, fresh bool) (target, root batchctx.Ref, err error) {
	post, err := c.waiting(ctx, uri)
	if post == nil && err == nil {
		post, err = c.Finder.Record(ctx, lookup.Target{URI: uri, Fresh: fresh})
	}
	if post == nil {
		post = &batchctx.Fetched{Ref: batchctx.Ref{URI: uri}}
	}
	if post.Root.URI == "" {
		return post.Ref, post.Ref, err
	}
	return post.Ref, post.Root, err
}

func (c *Composer) waiting(ctx context.Context, uri syntax.ATURI) (*batchctx.Fetched, error) {
	if uri.Authority().String() != c.Account.String() {
		return nil, nil
	}
	return c.Waiting(ctx, uri)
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

func (c *Composer) draft(ctx context.Context, spec draft.Spec, r references) (ledger.Draft, error) {
	d := ledger.Draft{Labels: spec.Labels, AllowBot: spec.AllowBot, Ask: spec.Ask, SendAt: spec.SendAt, Whole: spec.Record != nil}
	var err error
	switch uri := r.target.URI; spec.Form {
	case draft.Text:
		if d.Op, err = operation.NewPost(r.text, r.facets, r.target, r.root); err == nil {
			d.Op, err = d.WithLangs(spec.Langs)
		}
	case draft.Message:
		if d.Whole {
			d.Op, err = operation.NewRecord(operation.Op{Action: operation.Message, Convo: spec.Target}, spec.Record)
		} else {
			d.Op, err = operation.NewMessage(spec.Target, r.text, r.facets)
		}
	case draft.Repost:
		d.Op, err = operation.NewRepost(r.target)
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
		d.Op, err = d.WithEmbed(r.embed)
	}
	if err == nil {
		err = d.Validate()
	}
	if err != nil {
		return d, BadInput{err}
	}
	d.Op, err = Resolved(ctx, c.Finder, c.Account, d.Op)
	return d, err
}

// prefetch asks for every post that items point at together, which takes far fewer
// requests than asking as each is drafted. Drafting reports whatever is wrong.
func (c *Composer) prefetch(ctx context.Context, items []batchctx.Item) {
	targets := make([][]lookup.Target, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		add := func(target string, fresh bool) {
			uri, err := ParseTarget(ctx, c.Finder, target)
			if err != nil || uri.Collection() != operation.Posts {
				return
			}
			if post, err := c.waiting(ctx, uri); post == nil && err == nil {
				targets[i] = append(targets[i], lookup.Target{URI: uri, Fresh: fresh})
			}
		}
		if spec := draft.Item(item).Spec(); spec.Err == nil {
			wg.Go(func() {
				if spec.Form == draft.Text || spec.Form == draft.Repost {
					add(spec.Target, spec.Form == draft.Repost)
				}
				add(spec.Embed.Quote, false)
			})
		}
	}
	wg.Wait()
	c.Finder.Fetch(ctx, slices.Concat(targets...))
}

// threads holds what the next post of each thread answers.
type threads map[*draft.Thread]threadEnd

type threadEnd struct {
	length     int
	last, root batchctx.Ref
}

// link points a post of a thread at the one before it.
func (t threads) link(spec draft.Spec, r *references) error {
	end := t[spec.Thread]
	if spec.Thread != nil && spec.Position != end.length {
		return badInputf("it is post %d of a thread; seal a thread's posts once each, together and in order", spec.Position+1)
	}
	if spec.Position > 0 {
		r.target, r.root = end.last, end.root
	}
	return nil
}

func (t threads) extend(spec draft.Spec, op operation.Op, root batchctx.Ref, account syntax.DID) {
	if spec.Thread == nil {
		return
	}
	cid, _ := op.CID() // Provisional until the post has its createdAt.
	last := batchctx.Ref{URI: op.URI(account), CID: cid}
	if root.URI == "" {
		root = last
	}
	t[spec.Thread] = threadEnd{spec.Position + 1, last, root}
}

// embed prepares what a post shows beneath its text. missing is a failed lookup
// that left its quote without a CID.
func (c *Composer) embed(ctx context.Context, spec draft.Embed) (e operation.Embed, missing, err error) {
	if e, err = media(spec); err != nil || spec.Quote == "" {
		return e, nil, err
	}
	uri, err := ParseTarget(ctx, c.Finder, spec.Quote)
	if err != nil {
		return e, nil, err
	}
	if uri.Collection() != operation.Posts {
		return e, nil, badInputf("the quoted record %s is not a post", uri)
	}
	e.Quote, _, missing = c.strongRefs(ctx, uri, false)
	return e, missing, nil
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
