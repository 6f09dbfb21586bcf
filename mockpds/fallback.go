package mockpds

import (
	"net/url"
	"slices"
	"strings"
)

const (
	getRecordNSID   = "com.atproto.repo.getRecord"
	getPostsNSID    = "app.bsky.feed.getPosts"
	getProfilesNSID = "app.bsky.actor.getProfiles"
)

// fromGuard reports whether c is a guard's lookup, and not the agent's own read.
func (c *call) fromGuard() bool { return strings.HasSuffix(c.header.Get("User-Agent"), "bskyguard") }

// inheritedFault returns the fault that c meets in the place of getRecord. A
// guard asks getPosts and getProfiles instead of that, and falls back to it if
// the answer is 501. So a test holds whichever way the guard looks things up.
func (s *Server) inheritedFault(c *call) Fault {
	if !c.fromGuard() || c.nsid != getPostsNSID && c.nsid != getProfilesNSID {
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
