package ledgerfile_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// beforeUpload is a transport that runs before an upload's body is read.
type beforeUpload func()

func (run beforeUpload) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.HasSuffix(req.URL.Path, "uploadBlob") {
		run()
	}
	return http.DefaultTransport.RoundTrip(req)
}

// The limit on the number of files stands in for the one on their size, which is slow to reach.
func TestASweepSparesAnUploadUntilItIsSent(t *testing.T) {
	ctx, s, l := t.Context(), ledgertest.NewStory(t), ledgerfile.Memory()
	keep := func(n int) {
		_, err := (*ledger.Store)(l).KeepBlob(ctx, ledgertest.DID(0), strings.NewReader(fmt.Sprint(n)), 0)
		require.NoError(t, err)
	}
	sweep := func() int {
		dropped, err := l.DropUnusedBlobs(ctx)
		require.NoError(t, err)
		return dropped
	}
	c := s.Agent.Client()
	c.Client = &http.Client{Transport: beforeUpload(func() {
		for n := range 1000 {
			keep(n)
		}
		assert.Zero(t, sweep())
	})}
	_, err := atproto.RepoUploadBlob(ctx, ledgertest.Guard(c, l), strings.NewReader("A long video."))
	require.NoError(t, err)
	assert.Equal(t, 1, sweep(), "once sent, it counts towards the limit")
}
