package session_test

import (
	"context"
	"testing"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
)

// A oneAccount is a directory in which two domains name one account, at a server.
type oneAccount struct {
	identity.Resolver
	server string
}

func (oneAccount) ResolveHandle(_ context.Context, handle syntax.Handle) (syntax.DID, error) {
	if name := handle.Normalize(); name != "shop.test" && name != "impostor.test" {
		return "", identity.ErrHandleNotFound
	}
	return "did:web:shop.test", nil
}

func (d oneAccount) ResolveDID(_ context.Context, did syntax.DID) (*identity.DIDDocument, error) {
	return &identity.DIDDocument{
		DID: did, AlsoKnownAs: []string{"at://shop.test"},
		Service: []identity.DocService{{ID: "#atproto_pds", Type: "AtprotoPersonalDataServer", ServiceEndpoint: d.server}},
	}, nil
}

func TestAHandleLeadsToItsServerOnlyIfTheAccountAgrees(t *testing.T) {
	did, pds, err := session.Find(t.Context(), oneAccount{server: "https://pds.test/"}, "Shop.test", false)
	require.NoError(t, err)
	assert.Equal(t, []string{"did:web:shop.test", "https://pds.test"}, []string{did.String(), pds})

	for handle, server := range map[syntax.AtIdentifier]string{"nobody.test": "https://pds.test", "impostor.test": "https://pds.test", "shop.test": "http://pds.test"} {
		_, _, err := session.Find(t.Context(), oneAccount{server: server}, handle, false)
		assert.ErrorIs(t, err, session.ErrNoAccount, handle)
	}
}
