package guards

import (
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/secret"
)

// Secret refuses a write that holds, in any field, the client's own token or
// password, any account's session token, or another service's key. While it
// refuses, the secret is blanked before the draft reaches the ledger, an error or a log.
type Secret struct {
	// Keys also finds what only looks like a secret: the API keys of
	// well-known services, private keys and app passwords. A client sets it,
	// unless its policy says keys = false.
	Keys bool

	_ struct{}
}

// Name returns "secret".
func (Secret) Name() string { return "secret" }

// Check implements [batchctx.Guard].
func (g Secret) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	var own secret.Credentials
	if client, ok := facts.(interface{ Credentials() secret.Credentials }); ok {
		own = client.Credentials()
	}
	finder := secret.NewFinder(g.Keys, own)
	for _, w := range writes {
		kind, field := finder.FindJSON(w.Record)
		for _, part := range [][2]string{{"rkey", w.URI.RecordKey().String()}, {"collection", w.Collection}, {"conversation's ID", w.Convo}} {
			if kind == "" {
				kind, field = finder.Find(part[1]), part[0]
			}
		}
		if kind == "" {
			r.Pass(w)
		} else {
			r.RefuseWith(*finding(fmt.Sprintf("%s holds %s, in its %.100s; write it again without that", w, kind, plain.Line(field)),
				"It holds what seems to be a password or a key. The agent could leak it elsewhere, so replace it with a new one."), w)
		}
	}
	return r
}
