package mockpds_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/mockpds"
)

func TestFaultsForGetRecordReachOnlyTheLookupsThatReplaceIt(t *testing.T) {
	const (
		getRecord    = "com.atproto.repo.getRecord"
		down         = "502 UpstreamFailure"
		useGetRecord = "501 MethodNotImplemented"
	)
	outage := mockpds.Fail(http.StatusBadGateway, "UpstreamFailure")
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	theirs, lookups := reader.Post("Hello."), agent.Client()
	lookups.UserAgent = new("agent/1.0 bskyguard")
	getPosts := func() string { return outcomeOf(bsky.FeedGetPosts(t.Context(), lookups, []string{theirs.URI})) }
	getProfiles := func() string {
		return outcomeOf(bsky.ActorGetProfiles(t.Context(), lookups, []string{reader.DID.String()}))
	}
	breakRecords := func(collection string, fault mockpds.Fault) {
		pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
			if r.Method == getRecord && r.Query.Get("repo") == reader.DID.String() && r.Query.Get("collection") == collection {
				return fault
			}
			return mockpds.Pass()
		})
	}

	pds.Inject(getRecord, outage)
	assert.NotNil(t, seen(t, agent, theirs), "the agent's own call")
	assert.Equal(t, []string{useGetRecord, useGetRecord, down, ok}, []string{getPosts(), getProfiles(), fetch(t, reader, theirs), getPosts()})

	breakRecords(posts, outage)
	assert.NotNil(t, seen(t, agent, theirs), "the agent's own call")
	assert.Equal(t, []string{down, ok}, []string{getPosts(), getProfiles()})

	breakRecords(profiles, outage)
	assert.Equal(t, []string{down, down}, []string{getPosts(), getProfiles()}, "a post's view holds its author's labels")

	breakRecords(posts, mockpds.Fail(http.StatusBadRequest, "RecordNotFound"))
	assert.Equal(t, []string{useGetRecord, notFound}, []string{getPosts(), fetch(t, reader, theirs)})

	var failed atomic.Bool
	pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method == getRecord && !failed.Swap(true) {
			return outage
		}
		return mockpds.Pass()
	})
	assert.Equal(t, []string{down, ok}, []string{getPosts(), getPosts()})
}
