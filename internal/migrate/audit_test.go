package migrate_test

import (
	"testing"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestAnOldReleasesWritesAreNotOutside(t *testing.T) {
	eachShop(t, func(s *shop) {
		s.tellStory()
		byHand := s.agent.Post("Written in the app.")
		a := audit.Auditor{Client: atclient.NewAPIClient(s.pds.URL()), Ledger: ledgertest.Open(s, s.location), Account: s.agent.DID}
		r, err := a.Audit(s.Context(), time.Time{})
		require.NoError(s, err)
		require.Len(s, r.Outside, 1)
		assert.Equal(s, byHand.URI, r.Outside[0].URI.String())
		assert.Empty(s, r.Gone)
	})
}
