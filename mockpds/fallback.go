package mockpds

import (
	"net/url"
	"slices"
)

// fallbackHeader is how a client says that its getPosts or getProfiles takes
// the place of getRecord calls, which it will make if the answer is 501. Such a
// request meets the faults that a test scripted for getRecord, so the test
// holds whichever way the client looks things up.
const fallbackHeader = "Fallback-Method"

const getRecordNSID = "com.atproto.repo.getRecord"

// inheritedFault returns the fault that c meets in the place of getRecord.
func (s *Server) inheritedFault(c *call) Fault {
	if c.header.Get(fallbackHeader) != getRecordNSID {
		return Pass()
	}
	unlock := s.lock()
	queued, choose := len(s.faults[getRecordNSID]) > 0, s.chooseFault
	unlock()

	useGetRecord := Fault{act: func(*Server, *call) *response {
		return errorResponse(notImplemented("a fault is scripted for " + getRecordNSID))
	}}
	switch {
	case queued:
		// A queue counts requests, so only the getRecord calls themselves use it up rightly.
		return useGetRecord
	case choose == nil:
		return Pass()
	}
	for _, uri := range c.replacedRecords() {
		repo, collection, rkey := splitURI(uri)
		single := c.redacted()
		single.Method, single.Query = getRecordNSID, url.Values{"repo": {repo}, "collection": {collection}, "rkey": {rkey}}
		// A function may give its fault only once, so the fault is not left for a later request.
		switch fault := choose(single); {
		case fault.saysAbsent:
			return useGetRecord
		case fault.act != nil:
			return fault
		}
	}
	return Pass()
}

// replacedRecords returns the URIs of the records that c reads: its posts, and
// then its profiles, among which are those of the posts' authors.
func (c *call) replacedRecords() []string {
	uris, actors := slices.Clone(c.query["uris"]), slices.Clone(c.query["actors"])
	for _, uri := range uris {
		if author, _, _ := splitURI(uri); !slices.Contains(actors, author) {
			actors = append(actors, author)
		}
	}
	for _, actor := range actors {
		uris = append(uris, "at://"+actor+"/"+profileNSID+"/self")
	}
	return uris
}
