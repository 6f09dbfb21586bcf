package mockpds

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// addAccount derives the DID from the handle, so that it is the same in every run.
func (s *Server) addAccount(handle string) *Account {
	handle = strings.ToLower(handle)
	sum := sha256.Sum256([]byte(handle))
	a := &Account{
		DID:             syntax.DID("did:plc:" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15]))),
		Handle:          handle,
		Password:        rand.Text(),
		server:          s,
		appPassword:     rand.Text(),
		scopedPasswords: map[string]string{},
		muted:           map[*Account]bool{},
		blobs:           map[string]*blob{},
	}
	s.advance(a)
	s.accounts[a.Handle], s.accounts[a.DID.String()] = a, a
	return a
}

// find returns the account with a handle or a DID, or nil.
func (s *Server) find(actor string) *Account { return s.stored().account(actor) }

func (s *Server) findByEmail(email string) *Account {
	for _, a := range s.accounts {
		if strings.EqualFold(a.email, email) {
			return a
		}
	}
	return nil
}

// endpoint is the PDS's URL as this caller should know it. Without an entryway
// that is the URL it used, so a client that follows the DID document stays put.
func (s *Server) endpoint(c *call) string {
	if s.entryway {
		return s.pdsURL
	}
	return c.origin
}

func (s *Server) didDoc(c *call, a *Account) object {
	return object{
		"@context":    []string{"https://www.w3.org/ns/did/v1"},
		"id":          a.DID,
		"alsoKnownAs": []string{"at://" + a.Handle},
		"service":     []object{{"id": "#atproto_pds", "type": "AtprotoPersonalDataServer", "serviceEndpoint": s.endpoint(c)}},
	}
}

func (s *Server) resolveHandle(c *call) (any, error) {
	a := s.find(c.query.Get("handle"))
	if a == nil {
		return nil, badRequest("HandleNotFound", "Unable to resolve handle")
	}
	return object{"did": a.DID}, nil
}
