package mockpds

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
)

// The operations of a commit, by their $type in applyWrites.
const (
	createOp = "com.atproto.repo.applyWrites#create"
	updateOp = "com.atproto.repo.applyWrites#update"
	deleteOp = "com.atproto.repo.applyWrites#delete"
)

type write struct {
	op     string
	record *record // only the URI matters to a delete
}

// commit names a state of a repo. Its CID is not that of the commit in getRepo.
type commit struct {
	CID string     `json:"cid"`
	Rev syntax.TID `json:"rev"`
}

// commit applies all the writes to a's repo, or none.
func (s *Server) commit(a *Account, writes ...write) (commit, error) {
	if err := s.checkKeys(writes); err != nil {
		return commit{}, err
	}
	for _, w := range writes {
		if err := a.checkBlobs(w.record); err != nil {
			return commit{}, err
		}
	}
	var released []*record
	for _, w := range writes {
		if old := s.apply(w); old != nil {
			released = append(released, old)
		}
	}
	s.releaseBlobs(released)
	s.advance(a)
	for _, w := range writes {
		w.record.rev = a.head.Rev
	}
	return a.head, nil
}

// checkKeys finds a create of a key that exists, or another write to one that
// does not. The reference answers both with a bare 500.
func (s *Server) checkKeys(writes []write) error {
	existsNow := map[string]bool{}
	for _, w := range writes {
		uri := w.record.uri
		exists, touched := existsNow[uri]
		if !touched {
			exists = s.byURI[uri] != nil
		}
		if exists && w.op == createOp {
			return fmt.Errorf("%s already exists", uri)
		}
		if !exists && w.op != createOp {
			return fmt.Errorf("%s does not exist", uri)
		}
		existsNow[uri] = w.op != deleteOp
	}
	return nil
}

func (s *Server) apply(w write) (old *record) {
	r := w.record
	old = s.byURI[r.uri]
	s.judge(r)
	switch w.op {
	case createOp:
		r.order, r.indexedAt = s.nextTID(), s.stamp()
		s.byURI[r.uri], s.records = r, append(s.records, r)
	case updateOp:
		r.order, r.indexedAt = old.order, old.indexedAt
		s.byURI[r.uri], s.records[slices.Index(s.records, old)] = r, r
	case deleteOp:
		delete(s.byURI, r.uri)
		s.records = slices.DeleteFunc(s.records, func(r *record) bool { return r == old })
	}
	return old
}

func (s *Server) advance(a *Account) {
	rev := s.nextTID()
	a.head = commit{CID: hash(cid.DagCBOR, []byte(rev)), Rev: rev}
}

func (r *record) output() object { return object{"uri": r.uri, "cid": r.cid, "value": r.value} }

func (c *call) getRecord() (any, error) {
	x, a := c.index, c.find(c.text("repo"))
	if a == nil || a.elsewhere {
		if c.noAppView {
			return nil, invalid("Could not locate record")
		}
		x = c.appView()
	}
	if x.find(c.text("repo")) == nil {
		return nil, invalid("Could not find repo: %s", c.text("repo"))
	}
	x.hidden = c.lagging
	uri := a.uri(c.text("collection"), c.text("rkey"))
	r := x.record(uri)
	if r == nil || cmp.Or(c.text("cid"), r.cid) != r.cid {
		return nil, badRequest("RecordNotFound", "Could not locate record: %s", uri)
	}
	return r.output(), nil
}

// listRecords pages by rkey. As on the reference, even the last page has a
// cursor, and only an empty one has none.
func (c *call) listRecords() (any, error) {
	a := c.find(c.text("repo"))
	if a == nil || a.elsewhere {
		return nil, invalid("Could not find repo: %s", c.text("repo"))
	}
	direction := descending
	if c.text("reverse") == "true" {
		direction = ascending
	}
	records, _ := page(c, c.collection(a, c.text("collection")), direction, func(r *record) string { return r.rkey })
	cursor := ""
	if len(records) > 0 {
		cursor = records[len(records)-1].rkey
	}
	return pageOutput("records", each(records, (*record).output), cursor), nil
}

func (c *call) describeRepo() (any, error) {
	a := c.find(c.text("repo"))
	if a == nil {
		return nil, badRequest("RepoNotFound", "Could not find repo: %s", c.text("repo"))
	}
	var collections []string
	for _, r := range c.records {
		if r.author == a && !slices.Contains(collections, r.collection) {
			collections = append(collections, r.collection)
		}
	}
	slices.Sort(collections)
	return object{"did": a.DID, "handle": a.Handle, "handleIsCorrect": true, "didDoc": c.didDoc(a), "collections": collections}, nil
}

const maxWrites = 200

// An operation is one write that a request asks for.
type operation struct {
	op, collection, rkey string
	value                map[string]any
}

// operations returns the writes in c's input, of which most methods have none.
func (c *call) operations() (all []operation) {
	add := func(op string, in object, valueName string) {
		value, _ := in[valueName].(map[string]any) // A delete has none.
		all = append(all, operation{op, in.text("collection"), in.text("rkey"), value})
	}
	if c.route.op != "" {
		add(c.route.op, c.input, "record")
	}
	if c.nsid == applyWritesNSID {
		for _, w := range c.input["writes"].([]any) {
			in := object(w.(map[string]any))
			add(in.text("$type"), in, "value")
		}
	}
	return all
}

// prepare returns the writes that c asks for, if the repo is the caller's own.
func (c *call) prepare() (writes []write, err error) {
	operations := c.operations()
	switch owner := c.find(c.text("repo")); {
	case owner == nil:
		return nil, &xrpcError{http.StatusForbidden, "AccountNotFound", "no such account"}
	case owner != c.account:
		return nil, &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "the repo belongs to another account"}
	case len(operations) > maxWrites:
		return nil, invalid("%d writes, at most %d allowed", len(operations), maxWrites)
	}
	var validate *bool
	if given, ok := c.input["validate"].(bool); ok {
		validate = &given
	}
	for _, o := range operations {
		r := &record{uri: c.account.uri(o.collection, o.rkey)}
		switch o.op {
		case deleteOp:
		case createOp, updateOp:
			if r, err = c.account.newRecord(o.collection, o.rkey, o.value, validate); err != nil {
				return nil, err
			}
		default:
			return nil, invalid("no such operation: %s", o.op)
		}
		writes = append(writes, write{o.op, r})
	}
	return writes, nil
}

// result is what a write's answer says of the record, which is nothing for a delete.
func (w write) result() object {
	if w.op == deleteOp {
		return object{}
	}
	return object{"uri": w.record.uri, "cid": w.record.cid}.with("validationStatus", w.record.validation)
}

// commitAs commits writes, and adds the commit to output.
func (c *call) commitAs(output object, writes ...write) (_ any, err error) {
	if swap := c.text("swapCommit"); swap != "" && swap != c.account.head.CID {
		return nil, badRequest("InvalidSwap", "the repo is at commit %s", c.account.head.CID)
	}
	output["commit"], err = c.commit(c.account, writes...)
	return output, err
}

func (c *call) createRecord() (any, error) {
	asked, err := c.prepare()
	if err != nil {
		return nil, err
	}
	r := asked[0].record
	var before, after []write
	for _, old := range c.superseded(r) {
		before = append(before, write{deleteOp, old})
		// The reference loses a record that replaces an identical one with a later key.
		if old.cid == r.cid && r.rkey < old.rkey {
			after = []write{{deleteOp, r}}
		}
	}
	return c.commitAs(asked[0].result(), slices.Concat(before, asked, after)...)
}

// superseded returns the likes, reposts, follows or blocks that createRecord
// removes to make way for r, which has the same subject.
func (s *Server) superseded(r *record) []*record {
	if r.validation == "" || !slices.Contains([]string{likeNSID, repostNSID, followNSID, blockNSID}, r.collection) {
		return nil
	}
	return slices.DeleteFunc(s.collection(r.author, r.collection), func(old *record) bool { return old.Subject != r.Subject })
}

// changeRecord serves putRecord and deleteRecord. One that would change nothing makes no commit.
func (c *call) changeRecord() (any, error) {
	asked, err := c.prepare()
	if err != nil {
		return nil, err
	}
	w, current := asked[0], ""
	if old := c.byURI[w.record.uri]; old != nil {
		current = old.cid
	}
	if w.record.cid == current {
		return w.result(), nil
	}
	// A swapRecord of null means that there must be no record.
	if _, given := c.input["swapRecord"]; given && c.text("swapRecord") != current {
		return nil, badRequest("InvalidSwap", "the record's CID is %q", current)
	}
	if current == "" {
		w.op = createOp
	}
	return c.commitAs(w.result(), w)
}

func (c *call) applyWrites() (any, error) {
	writes, err := c.prepare()
	if err != nil {
		return nil, err
	}
	results := each(writes, func(w write) object { return w.result().with("$type", w.op+"Result") })
	return c.commitAs(object{"results": results}, writes...)
}

// A block is a record, a node of a repo's tree, or its commit.
type block struct {
	data []byte
	rev  syntax.TID // at which it was added
}

func (c *call) repoOf() (*Account, error) {
	a := c.find(c.text("did"))
	if a == nil || a.elsewhere {
		return nil, badRequest("RepoNotFound", "Could not find repo for DID: %s", c.text("did"))
	}
	return a, nil
}

func (c *call) getLatestCommit() (any, error) {
	a, err := c.repoOf()
	if err != nil {
		return nil, err
	}
	return a.head, nil
}

// getRepo gives a CAR file of the blocks that were added after since and still stand.
// The tree is built only when it is asked for, so a node counts as added by the
// commit at which it was first seen. The commit's signature is a placeholder.
func (c *call) getRepo() (any, error) {
	a, err := c.repoOf()
	if err != nil {
		return nil, err
	}
	blocks := map[cid.Cid]block{}
	add := func(data []byte, rev syntax.TID) cid.Cid {
		id := cid.MustParse(hash(cid.DagCBOR, data))
		for _, earlier := range []block{a.blocks[id], blocks[id]} {
			if earlier.data != nil {
				rev = min(rev, earlier.rev)
			}
		}
		blocks[id] = block{data, rev}
		return id
	}
	keys := map[string]cid.Cid{}
	for _, r := range c.records {
		if r.author == a {
			keys[r.collection+"/"+r.rkey] = add(r.cbor, r.rev)
		}
	}
	tree := must(mst.LoadTreeFromMap(keys))
	root := must(tree.RootCID())
	for todo := []*mst.Node{tree.Root}; len(todo) > 0; todo = todo[1:] {
		data, _, _ := new(todo[0].NodeData()).Bytes() // RootCID has encoded it once.
		add(data, a.head.Rev)
		for _, e := range todo[0].Entries {
			if e.Child != nil {
				todo = append(todo, e.Child)
			}
		}
	}
	signed := add(must(atdata.MarshalCBOR(map[string]any{
		"did": a.DID.String(), "version": int64(3), "rev": a.head.Rev.String(), "data": atdata.CIDLink(*root), "prev": nil, "sig": atdata.Bytes("unsigned"),
	})), a.head.Rev)
	a.blocks = blocks

	var file []byte
	section := func(data []byte) { file = append(binary.AppendUvarint(file, uint64(len(data))), data...) }
	section(must(atdata.MarshalCBOR(map[string]any{"version": int64(1), "roots": []any{atdata.CIDLink(signed)}})))
	for _, id := range slices.SortedFunc(maps.Keys(blocks), func(x, y cid.Cid) int { return bytes.Compare(x.Bytes(), y.Bytes()) }) {
		if b := blocks[id]; b.rev.String() > c.text("since") {
			section(append(id.Bytes(), b.data...))
		}
	}
	return &blob{mimeType: "application/vnd.ipld.car", data: file}, nil
}
