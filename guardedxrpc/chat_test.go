package guardedxrpc_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// passwordClients log the agent in, with each of indigo's clients.
var passwordClients = map[string]func(w *world, password string) lexutil.LexClient{
	"atclient": func(w *world, password string) lexutil.LexClient { return w.adoptAPI(w.api(password)) },
	"xrpc": func(w *world, password string) lexutil.LexClient {
		c := w.adopt(&xrpc.Client{Host: w.pds.URL()})
		session, err := atproto.ServerCreateSession(w.ctx, c, &atproto.ServerCreateSession_Input{Identifier: w.agent.Handle, Password: password})
		require.NoError(w, err)
		c.Auth = &xrpc.AuthInfo{AccessJwt: session.AccessJwt, RefreshJwt: session.RefreshJwt}
		return c
	},
}

func TestChatGoesToTheAccountsPDSAndNotTheLoginHost(t *testing.T) {
	for name, logIn := range passwordClients {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pds = mockpds.New(t, mockpds.WithEntryway())
			w.agent, w.reader = w.pds.Account(w.agent.Handle), w.pds.Account(w.reader.Handle)
			client, convo := logIn(w, w.agent.Password), w.agent.Convo(w.reader)

			w.pds.Inject(sendMessage, mockpds.LoseResponse())
			_, err := guardedxrpc.Send(w.ctx, client, batchctx.Message(convo, "One."), batchctx.Message(convo, "Two."))
			require.NoError(t, err)
			require.Equal(t, []string{"One.", "Two."}, w.messageTexts(convo))

			// The client itself stays as it was.
			w.requireGuarded(client)
			for _, r := range w.pds.Requests() {
				isChat := strings.HasPrefix(r.Method, "chat.")
				require.Equal(t, isChat, r.Header.Get("Atproto-Proxy") == chatService, r.Method)
				if isChat || r.Method == createRecord {
					require.Equal(t, isChat, "http://"+r.Host != w.pds.URL(), r.Method)
				}
			}
		})
	}
}

func TestChatWithAPasswordThatLacksDMAccessSaysSoAndDoesNotRefresh(t *testing.T) {
	const hint = "the app password may lack DM access"
	for name, logIn := range passwordClients {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			client, convo := logIn(w, w.agent.PasswordWithoutDMs()), w.agent.Convo(w.reader)

			_, err := guardedxrpc.Send(w.ctx, client, batchctx.Message(convo, "Hello."))
			require.ErrorContains(t, err, hint)
			require.Equal(t, 1, w.count("chat.bsky.convo.getConvo"))

			require.ErrorContains(t, w.message(client, convo, "Hello."), hint)

			require.Zero(t, w.count(refreshSession))
			require.Empty(t, w.messageTexts(convo))
			w.requireGuarded(client)
		})
	}
}

func TestChatThatAnswersTheMessageItselfInvalidTokenGivesTheSameHint(t *testing.T) {
	for name, logIn := range passwordClients {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			convo := w.agent.Convo(w.reader)
			w.pds.Inject(sendMessage, mockpds.Fail(http.StatusBadRequest, "InvalidToken"))

			receipt, err := guardedxrpc.Send(w.ctx, logIn(w, w.agent.Password), batchctx.Message(convo, "Hello."))
			require.ErrorContains(t, err, "the app password may lack DM access")
			require.Equal(t, each(ledgerfile.Failed), statesOf(receipt))
			require.Zero(t, w.count(refreshSession))
			require.Empty(t, w.messageTexts(convo))
		})
	}
}
