package guardedxrpc_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// adopt is the one line that an existing agent adds, with the test's ledger.
func (s scene) adopt(c *xrpc.Client) *xrpc.Client {
	return guardedxrpc.Wrap(c, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(s.ledger))
}

// logIn keeps only the tokens, as many agents do.
func (s scene) logIn(c *xrpc.Client) *xrpc.Client {
	session, err := atproto.ServerCreateSession(s.ctx, c, &atproto.ServerCreateSession_Input{Identifier: s.agent.Auth.Handle, Password: s.agent.Password})
	require.NoError(s, err)
	c.Auth = &xrpc.AuthInfo{AccessJwt: session.AccessJwt, RefreshJwt: session.RefreshJwt}
	return c
}

func (s scene) markReader() {
	require.NoError(s, s.ledger.MarkBot(s.ctx, s.reader.DID(), "answers within a second"))
}

// requireRefusedBy asserts that err is a refusal, by one guard alone.
func requireRefusedBy(t testing.TB, guard string, err error) {
	t.Helper()
	requireOnly(t, err, guardedxrpc.ErrRefused)
	var refusal *guardedxrpc.RefusedError
	require.ErrorAs(t, err, &refusal)
	require.NotEmpty(t, refusal.Violations)
	for _, v := range refusal.Violations {
		require.Equal(t, guard, v.Guard, v.Message)
	}
}

// A poster is how one agent stores a post.
type poster func(*bsky.FeedPost) (*atproto.RepoCreateRecord_Output, error)

func (s scene) through(c lexutil.LexClient) poster {
	return func(p *bsky.FeedPost) (*atproto.RepoCreateRecord_Output, error) {
		return create(s.ctx, c, s.agent.DID(), p)
	}
}

// requireGuarded has an agent answer the reader, and then try again once the
// reader is known to be a bot.
func (s scene) requireGuarded(send poster) {
	s.Helper()
	question := s.says(s.reader, "Why Go?")
	answer := reply(question, "It is small.")
	out, err := send(answer)
	require.NoError(s, err)

	s.markReader()
	_, err = send(reply(question, "And it builds quickly."))
	requireRefusedBy(s, "known bot", err)

	stored := s.stored(posts)
	require.Len(s, stored, 1)
	require.Equal(s, stored[0].URI+" "+stored[0].CID, out.Uri+" "+out.Cid)
	answer.LexiconTypeID = posts
	require.Equal(s, *answer, s.posts()[0])
}

var clientShapes = map[string]func(s scene) poster{
	"no Auth.Did": func(s scene) poster {
		return s.through(s.adopt(&xrpc.Client{Host: s.agent.Host, Auth: &xrpc.AuthInfo{AccessJwt: s.agent.Auth.AccessJwt}}))
	},
	"the token in Headers": func(s scene) poster {
		return s.through(s.adopt(&xrpc.Client{Host: s.agent.Host, Headers: map[string]string{"Authorization": "Bearer " + s.agent.Auth.AccessJwt}}))
	},
	"repo as a handle": func(s scene) poster {
		c := s.logIn(s.adopt(&xrpc.Client{Host: s.agent.Host}))
		return func(p *bsky.FeedPost) (*atproto.RepoCreateRecord_Output, error) {
			return create(s.ctx, c, syntax.Handle(s.agent.Auth.Handle), p)
		}
	},
	"context.TODO": func(s scene) poster {
		c := s.adopt(s.agent.Client())
		return func(p *bsky.FeedPost) (*atproto.RepoCreateRecord_Output, error) {
			return create(context.TODO(), c, s.agent.DID(), p)
		}
	},
	"Host and Auth set later": func(s scene) poster {
		c := s.adopt(new(xrpc.Client))
		c.Host = s.agent.Host
		return s.through(s.logIn(c))
	},
	"Host changed after a read": func(s scene) poster {
		c := s.adopt(&xrpc.Client{Host: s.reader.Host})
		_, err := atproto.IdentityResolveHandle(s.ctx, c, s.reader.Auth.Handle)
		require.NoError(s, err)
		c.Host = s.agent.Host
		return s.through(s.logIn(c))
	},
	"Auth refreshed by hand": func(s scene) poster {
		c := s.adopt(s.agent.Client())
		return func(p *bsky.FeedPost) (*atproto.RepoCreateRecord_Output, error) {
			c.Auth.AccessJwt = c.Auth.RefreshJwt
			session, err := atproto.ServerRefreshSession(s.ctx, c)
			require.NoError(s, err)
			c.Auth = &xrpc.AuthInfo{AccessJwt: session.AccessJwt, RefreshJwt: session.RefreshJwt}
			return s.through(c)(p)
		}
	},
	"a copy of the struct": func(s scene) poster {
		copied := *s.adopt(&xrpc.Client{Host: s.agent.Host})
		return s.through(s.logIn(&copied))
	},
	"a second client on the same http.Client": func(s scene) poster {
		first := s.logIn(s.adopt(&xrpc.Client{Host: s.agent.Host}))
		return s.through(&xrpc.Client{Client: first.Client, Host: first.Host, Auth: first.Auth})
	},
	"rebuilt for every write": func(s scene) poster {
		return func(p *bsky.FeedPost) (*atproto.RepoCreateRecord_Output, error) {
			return s.through(s.adopt(s.agent.Client()))(p)
		}
	},
	"http.DefaultClient": func(s scene) poster {
		return s.through(s.logIn(s.adopt(&xrpc.Client{Host: s.agent.Host, Client: http.DefaultClient})))
	},
	"RobustHTTPClient": func(s scene) poster {
		return s.through(s.logIn(s.adopt(&xrpc.Client{Host: s.agent.Host, Client: util.RobustHTTPClient()})))
	},
}

func TestAdoptionKeepsAnAgentWorkingHoweverItHoldsItsClient(t *testing.T) {
	for name, shape := range clientShapes {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(s scene) { s.requireGuarded(shape(s)) })
		})
	}
}

func TestAdoptionRemembersEarlierRepliesInARebuiltClient(t *testing.T) {
	scenario(t, func(s scene) {
		send := clientShapes["rebuilt for every write"](s)
		for _, length := range []int{269, 239} {
			_, err := send(reply(s.says(s.reader, "Why Go?"), prose(length)))
			require.NoError(s, err)
		}
		_, err := send(reply(s.says(s.reader, "Why Go?"), prose(291)))
		requireRefusedBy(s, "length spread", err)
		require.Len(s, s.posts(), 2)
	})
}

func TestAdoptionNeverRefusesANewsBot(t *testing.T) {
	w := newWorld(t)
	client := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(w.ledger))
	var want []string
	publish := func(p *bsky.FeedPost) *atproto.RepoStrongRef {
		out, err := create(w.ctx, client, w.agent.DID, p)
		require.NoError(t, err)
		want = append(want, p.Text)
		return &atproto.RepoStrongRef{Uri: out.Uri, Cid: out.Cid}
	}
	// Twenty stories an hour, all near the cap, and all opening and closing alike.
	hours := 2
	if _, isFullRun := testbed.Reference(); isFullRun {
		hours = 24
	}
	for n := range hours * 20 {
		story := publish(post(fmt.Sprintf("Breaking news: %s %d. Read more.", prose(235+n%30), n)))
		publish(reply(story, fmt.Sprintf("Breaking news: %s Read more.", prose(270))))
		w.pass(3 * time.Minute)
	}
	require.Equal(t, want, w.texts())
}
