package mockpds

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"
)

// Account is an account on a [Server]. Its methods seed and read the server's
// state directly: they make no request, meet no fault or limit, and check no
// length. They panic on misuse, such as a zero [Record]. Do not change the fields.
type Account struct {
	DID      syntax.DID // derived from the handle, so the same in every run
	Handle   string
	Password string

	server      *Server
	appPassword string
	passwords   map[string]string // the scope of each besides Password
	elsewhere   bool
	muted       map[*Account]bool
	email       string
	head        commit
	tree        repoTree
	collections map[string]bool   // that it has ever written to
	convos      map[string]*convo // that it is in, by ID
	direct      map[*Account]*convo
	blobs       map[string]*blob // by CID
	seenAt      time.Time
	seenThrough syntax.TID // when seenAt was set
}

// Account returns the account with a handle, creating it if need be. It panics
// if handle is not one.
func (s *Server) Account(handle string) *Account {
	must(syntax.ParseHandle(handle))
	defer s.lock()()
	if a := s.find(handle); a != nil {
		return a
	}
	return s.addAccount(handle)
}

// Client returns a new client, logged in and pointed at the account's PDS. Its
// [http.Client] is its own and never retries. For chat, set its Atproto-Proxy header.
func (a *Account) Client() *xrpc.Client {
	s := a.server
	defer s.lock()()
	refresh := a.logIn(scopeAccess)
	return &xrpc.Client{
		Host:   s.pdsURL,
		Client: &http.Client{Transport: s.transport},
		Auth:   &xrpc.AuthInfo{AccessJwt: refresh.newAccessJWT(), RefreshJwt: refresh.jwt, Did: a.DID.String(), Handle: a.Handle},
	}
}

// PasswordWithoutDMs returns an app password whose sessions can do everything
// but chat, which answers them 400 InvalidToken.
func (a *Account) PasswordWithoutDMs() string { return a.appPassword }

// Post stores a post. An "@handle" of an account on the server becomes a mention.
func (a *Account) Post(text string) Record { return a.seedPost(text, object{}) }

// Reply stores a reply to parent, in parent's thread.
func (a *Account) Reply(parent Record, text string) Record {
	reply := object{"root": parent.ref(), "parent": parent.ref()}.with("root", parent.fields().child("reply.root"))
	return a.seedPost(text, object{"reply": reply})
}

// Quote stores a post that quotes another.
func (a *Account) Quote(quoted Record, text string) Record {
	return a.seedPost(text, object{"embed": object{"$type": "app.bsky.embed.record", "record": quoted.ref()}})
}

// Delete removes one of the account's records, if it is still there.
func (a *Account) Delete(r Record) {
	s := a.server
	defer s.lock()()
	stored := s.byURI[r.URI]
	if stored == nil {
		return
	}
	if stored.author != a {
		panic(fmt.Sprintf("mockpds: %s cannot delete %s", a.Handle, r.URI))
	}
	must(s.commit(a, write{deleteOp, stored}))
}

// LabelBot adds the self-label "bot" to the account's profile, keeping the rest.
func (a *Account) LabelBot() {
	defer a.server.lock()()
	profile := a.stored(profileNSID, "self")
	labels := profile.children("labels.values")
	if !slices.ContainsFunc(labels, func(label object) bool { return label.text("val") == "bot" }) {
		profile["labels"] = object{"$type": "com.atproto.label.defs#selfLabels", "values": append(labels, object{"val": "bot"})}
		a.seed(profileNSID, "self", profile)
	}
}

// Records returns what the account has stored in a collection, oldest first.
// [Server.Lag] hides nothing from it.
func (a *Account) Records(collection string) (records []Record) {
	defer a.server.lock()()
	stored := slices.Values(a.server.byTopic[topic{inCollection, a, collection}])
	for _, r := range slices.SortedFunc(stored, func(r, other *record) int { return cmp.Compare(r.order, other.order) }) {
		records = append(records, r.export())
	}
	return records
}

// Posts returns the account's posts and replies, oldest first.
func (a *Account) Posts() []Record { return a.Records(postNSID) }

func (a *Account) uri(collection, rkey string) string {
	return "at://" + a.DID.String() + "/" + collection + "/" + rkey
}

var mention = regexp.MustCompile(`\B@[A-Za-z0-9.-]*[A-Za-z0-9]`)

func (a *Account) seedPost(text string, post object) Record {
	defer a.server.lock()()
	post["text"], post["createdAt"] = text, datetime(a.server.stamp())
	return a.seed(postNSID, "", post.with("facets", each(mention.FindAllStringIndex(text, -1), func(at []int) object {
		who := a.server.find(text[at[0]+1 : at[1]])
		if who == nil {
			return nil
		}
		return object{
			"index":    object{"byteStart": at[0], "byteEnd": at[1]},
			"features": []object{{"$type": "app.bsky.richtext.facet#mention", "did": who.DID}},
		}
	})))
}

// stored returns a copy of one of the account's records, which is empty if there is none.
func (a *Account) stored(collection, rkey string) object {
	if r := a.server.byURI[a.uri(collection, rkey)]; r != nil {
		return r.export().fields()
	}
	return object{}
}

func (a *Account) seed(collection, rkey string, value object) Record {
	r := must(a.newRecord(collection, rkey, value))
	w := write{createOp, r}
	if a.server.byURI[r.uri] != nil {
		w.op = updateOp
	}
	must(a.server.commit(a, w))
	return r.export()
}

// must is for errors that only misuse can cause, never a request.
func must[T any](v T, err error) T {
	if err != nil {
		panic("mockpds: " + err.Error())
	}
	return v
}

// addAccount derives the DID from the handle, so that it is the same in every run.
func (s *Server) addAccount(handle string) *Account {
	handle = strings.ToLower(handle)
	sum := sha256.Sum256([]byte(handle))
	a := &Account{
		DID:         syntax.DID("did:plc:" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15]))),
		Handle:      handle,
		Password:    rand.Text(),
		server:      s,
		appPassword: rand.Text(),
		muted:       map[*Account]bool{},
		blobs:       map[string]*blob{},
		tree:        repoTree{mst.NewEmptyTree(), map[string]bool{}, map[*mst.Node]version{}},
		collections: map[string]bool{},
		convos:      map[string]*convo{},
		direct:      map[*Account]*convo{},
	}
	a.passwords = map[string]string{a.appPassword: scopeAppPassword}
	s.advance(a)
	s.accounts[a.Handle], s.accounts[a.DID.String()] = a, a
	return a
}

// endpoint is the PDS's URL as this caller should know it. Without an entryway
// that is the URL it used, so a client that follows the DID document stays put.
func (c *call) endpoint() string {
	if c.entryway {
		return c.pdsURL
	}
	return c.origin
}

func (c *call) didDoc(a *Account) object {
	return object{
		"@context":    []string{"https://www.w3.org/ns/did/v1"},
		"id":          a.DID,
		"alsoKnownAs": []string{"at://" + a.Handle},
		"service":     []object{{"id": "#atproto_pds", "type": "AtprotoPersonalDataServer", "serviceEndpoint": c.endpoint()}},
	}
}

func (c *call) resolveHandle() (any, error) {
	a := c.find(c.text("handle"))
	if a == nil {
		return nil, badRequest("HandleNotFound", "Unable to resolve handle")
	}
	return object{"did": a.DID}, nil
}
