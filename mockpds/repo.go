package mockpds

import (
	"cmp"
	"fmt"
	"slices"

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

func (s *Server) upsert(r *record) write {
	if s.byURI[r.uri] != nil {
		return write{updateOp, r}
	}
	return write{createOp, r}
}

// commit applies all the writes to a's repo, or none.
func (s *Server) commit(a *Account, swapCommit string, writes ...write) (commit, error) {
	if swapCommit != "" && swapCommit != a.head.CID {
		return commit{}, badRequest("InvalidSwap", "the repo is at commit %s", a.head.CID)
	}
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
	s.stored().judge(r)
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

func (s *Server) getRecord(c *call) (any, error) {
	x, a := s.stored(), s.find(c.query.Get("repo"))
	if a == nil || a.elsewhere {
		if s.noAppView {
			return nil, invalid("Could not locate record")
		}
		x = s.appView()
	}
	if x.account(c.query.Get("repo")) == nil {
		return nil, invalid("Could not find repo: %s", c.query.Get("repo"))
	}
	x.hidden = s.lagging
	uri := a.uri(c.query.Get("collection"), c.query.Get("rkey"))
	r := x.record(uri)
	if r == nil || cmp.Or(c.query.Get("cid"), r.cid) != r.cid {
		return nil, badRequest("RecordNotFound", "Could not locate record: %s", uri)
	}
	return r.output(), nil
}

// listRecords pages by rkey. As on the reference, even the last page has a
// cursor, and only an empty one has none.
func (s *Server) listRecords(c *call) (any, error) {
	a := s.find(c.query.Get("repo"))
	if a == nil || a.elsewhere {
		return nil, invalid("Could not find repo: %s", c.query.Get("repo"))
	}
	direction := descending
	if c.query.Get("reverse") == "true" {
		direction = ascending
	}
	records, _ := page(c, s.stored().collection(a, c.query.Get("collection")), direction, func(r *record) string { return r.rkey })
	cursor := ""
	if len(records) > 0 {
		cursor = records[len(records)-1].rkey
	}
	return pageOutput("records", each(records, (*record).output), cursor), nil
}

func (s *Server) describeRepo(c *call) (any, error) {
	a := s.find(c.query.Get("repo"))
	if a == nil {
		return nil, badRequest("RepoNotFound", "Could not find repo: %s", c.query.Get("repo"))
	}
	var collections []string
	for _, r := range s.records {
		if r.author == a && !slices.Contains(collections, r.collection) {
			collections = append(collections, r.collection)
		}
	}
	slices.Sort(collections)
	return object{"did": a.DID, "handle": a.Handle, "handleIsCorrect": true, "didDoc": s.didDoc(c, a), "collections": collections}, nil
}
