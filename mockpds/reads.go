package mockpds

import (
	"cmp"
	"slices"
)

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
	records, _ := page(c, s.collection(a, c.query.Get("collection")), direction, func(r *record) string { return r.rkey })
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
