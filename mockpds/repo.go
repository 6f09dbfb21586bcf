package mockpds

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atdata"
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
	existsNow := map[string]bool{}
	for _, w := range writes {
		exists, touched := existsNow[w.record.uri]
		if !touched {
			exists = s.byURI[w.record.uri] != nil
		}
		// The reference answers a create of a key that exists, and another
		// write to one that does not, with a bare 500.
		if exists == (w.op == createOp) {
			return commit{}, fmt.Errorf("%s is not possible at %s", w.op, w.record.uri)
		}
		if err := a.checkBlobs(w.record); err != nil {
			return commit{}, err
		}
		existsNow[w.record.uri] = w.op != deleteOp
	}
	s.advance(a)
	var released []atdata.Blob
	for _, w := range writes {
		r, order, indexedAt := w.record, s.nextTID(), s.stamp()
		if old := s.byURI[r.uri]; old != nil {
			order, indexedAt, released = old.order, old.indexedAt, append(released, old.blobs...)
			s.remove(old)
		}
		if w.op != deleteOp {
			r.rev, r.order, r.indexedAt, a.collections[r.collection] = a.head.Rev, order, indexedAt, true
			s.judge(r)
			s.add(r)
		}
		a.tree.changed[r.uri] = true
	}
	for _, b := range released {
		if !a.usesBlob(b.Ref.String()) {
			delete(a.blobs, b.Ref.String())
		}
	}
	return a.head, nil
}

func (s *Server) advance(a *Account) {
	rev := s.nextTID()
	a.head = commit{CID: hash(cid.DagCBOR, []byte(rev)).String(), Rev: rev}
}

func (r *record) output() object { return object{"uri": r.uri, "cid": r.cid, "value": r.value} }

func (c *call) getRecord() (any, error) {
	x, a := c.index, c.find(c.text("repo"))
	if a == nil || a.elsewhere {
		if c.noAppView {
			return nil, invalid("Could not locate record")
		}
		x = c.appView
	}
	if x.find(c.text("repo")) == nil {
		return nil, invalid("Could not find repo: %s", c.text("repo"))
	}
	uri := a.uri(c.text("collection"), c.text("rkey"))
	r := x.record(uri)
	if r == nil || cmp.Or(c.text("cid"), r.cid) != r.cid {
		return nil, badRequest("RecordNotFound", "Could not locate record: %s", uri)
	}
	return r.output(), nil
}

// hosted returns the account that a parameter names, if its repo is on this PDS.
func (c *call) hosted(param, errorName string) (*Account, error) {
	a := c.find(c.text(param))
	if a == nil || a.elsewhere {
		return nil, badRequest(errorName, "Could not find repo: %s", c.text(param))
	}
	return a, nil
}

// listRecords pages by rkey. As on the reference, even the last page has a
// cursor, and only an empty one has none.
func (c *call) listRecords() (any, error) {
	a, err := c.hosted("repo", "InvalidRequest")
	if err != nil {
		return nil, err
	}
	t, direction, last := topic{inCollection, a, c.text("collection")}, descending, ""
	if c.text("reverse") == "true" {
		direction = ascending
	}
	out := page(c, "records", c.byTopic[t], direction, t.key, func(r *record) object {
		last = r.rkey
		return r.output()
	})
	return out.with("cursor", last), nil
}

func (c *call) describeRepo() (any, error) {
	a := c.find(c.text("repo"))
	if a == nil {
		return nil, badRequest("RepoNotFound", "Could not find repo: %s", c.text("repo"))
	}
	collections := slices.DeleteFunc(slices.Sorted(maps.Keys(a.collections)), func(collection string) bool {
		return len(c.byTopic[topic{inCollection, a, collection}]) == 0
	})
	return object{"did": a.DID, "handle": a.Handle, "handleIsCorrect": true, "didDoc": c.didDoc(a), "collections": collections}, nil
}

const maxWrites = 200

// operations returns the writes that c asks for, in the form that applyWrites
// takes. Most methods have none.
func (c *call) operations() []object {
	switch {
	case c.Method == applyWritesNSID:
		return c.input.children("writes")
	case c.route.op != "":
		return []object{{"$type": c.route.op, "collection": c.input["collection"], "rkey": c.input["rkey"], "value": c.input["record"]}}
	}
	return nil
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
	for _, o := range operations {
		op, collection, value := o.text("$type"), o.text("collection"), o.child("value")
		r := &record{uri: c.account.uri(collection, o.text("rkey"))}
		switch op {
		case deleteOp:
		case createOp, updateOp:
			if r, err = c.account.newRecord(collection, o.text("rkey"), value); err == nil {
				err = c.validate(r, value)
			}
			if err != nil {
				return nil, invalid("invalid %s record: %v", collection, err)
			}
		default:
			return nil, invalid("no such operation: %s", op)
		}
		writes = append(writes, write{op, r})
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
	return s.byTopic[topic{r.collection, r.author, r.subject()}]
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
