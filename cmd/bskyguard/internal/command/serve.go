package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/demo"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/notify"
)

const (
	defaultAddr      = "127.0.0.1:2590"
	defaultOwnerAddr = "127.0.0.1:2591"
)

func (a *app) servingCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name: "serve", Usage: "be the PDS of an agent in any language, and guard what it writes", Action: a.serve,
			Description: "It serves every account that was set up, and the owner's page. An agent logs in with the password that setup\n" +
				"printed, which is also its bearer token at " + gateway.MCPPath + ". Drafts are sent as the owner approves them.\n\n" +
				"For the account in $" + envIdentifier + ", the agent's password is $" + envAgentPassword + ", and the page needs --owner-addr.\n" +
				"$" + envOwnerPassword + " opens the page as a reviewer's link does.",
			Flags: append(a.limitFlags(), policyFlag(), noPolicyFlag(),
				&cli.StringFlag{Name: "addr", DefaultText: defaultAddr, Usage: "serve the agent on `HOST:PORT`; no host is loopback, and port 0 picks a free one"},
				&cli.StringFlag{Name: "owner-addr", DefaultText: defaultOwnerAddr, Usage: "serve the owner's page, /metrics and /healthz on `HOST:PORT`"},
				a.ownerURLFlag("the `URL` at which the owner reaches that page, for links in notifications"),
				&cli.StringSliceFlag{Name: "notify", DefaultText: "those in $" + envNotify,
					Usage: "tell the owner at this shoutrrr `URL` when something needs them; HANDLE=URL is for one account"},
				&cli.BoolFlag{Name: "demo", Usage: "serve a made-up account on the mock PDS, and print the passwords"},
			),
		},
		{
			Name: "mcp", Usage: "serve the MCP tools over standard input and output", Action: a.mcp,
			Description: "It logs in itself, so whoever starts it holds the account's password. To keep that from the agent, use /mcp of serve.",
			Flags:       append(a.limitFlags(), policyFlag(), noPolicyFlag()),
		},
	}
}

func (a *app) mcp(ctx context.Context, _ *cli.Command) error {
	account, err := a.account(a.only)
	if err != nil {
		return err
	}
	s := newServer(a)
	defer signal.Stop(s.hangups)
	if err := s.start(ctx, []home.Account{account}); err != nil {
		return err
	}
	stop := startTasks(ctx, s.run)
	defer stop()
	return s.services[0].tools().ServeStream(ctx, a.stdin, a.stdout)
}

// serving is the first line that serve prints under --json.
type serving struct {
	URL   string `json:"url"`
	MCP   string `json:"mcp"`
	Owner string `json:"owner"`

	// Only a demo prints these.
	Identifier    string `json:"identifier,omitempty"`
	AgentPassword string `json:"agentPassword,omitempty"`
	OwnerPassword string `json:"ownerPassword,omitempty"`
	Ledger        string `json:"ledger,omitempty"`
}

func (a *app) serve(ctx context.Context, cmd *cli.Command) (err error) {
	s := newServer(a)
	defer signal.Stop(s.hangups)
	var out serving
	if cmd.Bool("demo") {
		if s.demo, err = demo.Start(); err != nil {
			return err
		}
		defer s.demo.Close()
		out = s.useDemo()
	}
	accounts, err := s.configure()
	if err != nil {
		return err
	}

	// A port that is taken must not cost one of the few logins allowed.
	listeners := map[net.Listener]http.Handler{}
	if s.servesAgent {
		l, err := listen("addr", s.agentAddr)
		if err != nil {
			return err
		}
		defer l.Close()
		listeners[l], out.URL, out.MCP = &s.agents, urlOf(l), urlOf(l)+gateway.MCPPath
	}
	if s.ownerAddr != "" {
		l, err := listen("owner-addr", s.ownerAddr)
		if err != nil {
			return err
		}
		defer l.Close()
		listeners[l], out.Owner, s.localPageURL = &s.page, urlOf(l), urlOf(l)
	}

	if err := s.start(ctx, accounts); err != nil {
		return err
	}
	if s.demo != nil && !cmd.IsSet("ledger") {
		if err := s.demo.Draft(ctx, a.ledger); err != nil {
			return err
		}
	}
	if err := s.route(); err != nil {
		return err
	}
	for _, svc := range s.services {
		a.log.Info("serving", "account", svc.did, "url", out.URL, "owner", out.Owner, "approval", svc.policy.Current().Approval)
	}
	defer a.log.Info("stopped")
	s.announce(out)

	all, ctx := errgroup.WithContext(ctx)
	for l, h := range listeners {
		all.Go(func() error { return gateway.Serve(ctx, l, h, a.log) })
	}
	s.run(ctx)
	return all.Wait()
}

// configure reads what the flags and the environment ask of serve, before anything is
// opened, and returns the accounts to serve.
func (s *server) configure() (accounts []home.Account, err error) {
	// A comma cannot separate them, since some of these URLs hold one.
	urls, source := s.cmd.StringSlice("notify"), "--notify"
	if len(urls) == 0 {
		urls, source = strings.Fields(s.env[envNotify]), "$"+envNotify
	}
	if s.notify, err = notify.Parse(urls); err != nil {
		return nil, badInput("%s: %w", source, err)
	}

	settingsFile := watch(s.env.home().SettingsFile())
	s.readSettings() // again, now that a change would be seen
	if accounts, err = s.accounts(s.only); err != nil {
		return nil, err
	}
	if isSetUp(accounts[0]) {
		s.settingsFile = settingsFile
		s.agentAddr, s.ownerAddr = cmp.Or(s.agentAddr, defaultAddr), cmp.Or(s.ownerAddr, defaultOwnerAddr)
		return accounts, nil
	}
	// The owner's address alone serves Go agents, which share only the ledger.
	s.servesAgent = s.agentAddr != "" || s.ownerAddr == "" || s.env[envAgentPassword] != ""
	s.agentAddr = cmp.Or(s.agentAddr, defaultAddr)
	return accounts, s.checkPasswords()
}

// checkPasswords is for the account in the variables.
func (s *server) checkPasswords() error {
	if reviewers, _ := s.env.home().Reviewers(); s.ownerAddr != "" && s.env[envOwnerPassword] == "" && len(reviewers) == 0 {
		return badInput("set $%s to a long random password for the owner to sign in with, or run: bskyguard reviewers add NAME", envOwnerPassword)
	}
	if s.servesAgent && s.env[envAgentPassword] == "" {
		return badInput("set $%s to a long random password for the agent to log in with", envAgentPassword)
	}
	holders := map[string]string{}
	for _, name := range []string{envPassword, envAgentPassword, envOwnerPassword} {
		if other, taken := holders[s.env[name]]; taken && s.env[name] != "" {
			return badInput("$%s and $%s are equal, so whoever holds one holds the other; make them differ", other, name)
		}
		holders[s.env[name]] = name
	}
	return nil
}

// useDemo puts the demo's account in the variables, and returns what to print of it. It
// keeps no account, reviewer or ledger of the real ones, so that trying it on a machine
// in use touches nothing real.
func (s *server) useDemo() serving {
	d, given := s.demo, s.env
	s.settings, s.settingsErr = home.Settings{}, nil
	s.env = environment{envHome: d.Dir, envHost: d.PDS.URL(), envIdentifier: d.Shop.Handle, envPassword: d.Shop.Password, envNotify: given[envNotify]}
	s.location, s.policyPath = cmp.Or(s.location, filepath.Join(d.Dir, "ledger.jsonl")), cmp.Or(s.policyPath, d.Policy)
	s.agentAddr, s.ownerAddr = cmp.Or(s.agentAddr, ":0"), cmp.Or(s.ownerAddr, ":0")
	// Of a password that the demo did not make up, only the variable's name is printed.
	usePassword := func(name string) (printed string) {
		s.env[name] = cmp.Or(given[name], rand.Text())
		if given[name] != "" {
			return "$" + name
		}
		return s.env[name]
	}
	return serving{
		Identifier: d.Shop.Handle, AgentPassword: usePassword(envAgentPassword), OwnerPassword: usePassword(envOwnerPassword), Ledger: hidePasswords(s.location),
	}
}

// announce says where serve listens and, for a demo, how to try it.
func (s *server) announce(out serving) {
	s.printJSON(out)
	s.printTable(slices.DeleteFunc([][]string{
		{"Agent's PDS", out.URL}, {"MCP", out.MCP}, {"Identifier", out.Identifier}, {"Agent's password", out.AgentPassword},
		{"Owner's page", out.Owner}, {"Owner's password", out.OwnerPassword},
	}, func(row []string) bool { return row[1] == "" }))
	if s.demo != nil {
		s.printLines("", fmt.Sprintf(demoHelp, out.MCP, out.AgentPassword, s.demo.Question, out.Owner))
	}
}

const demoHelp = `
This is a demo: the account is on a mock PDS, and all of it is gone when you stop.
Some drafts wait on the owner's page already. Draft one more, as an agent would:

  curl %s -H "Authorization: Bearer %s" -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"send","arguments":{"items":[{"kind":"reply","parent":"%s","text":"Try 70 degrees, for one minute."}]}}}'

Then decide on it, with the owner's password:

  %s`

func listen(flag, addr string) (net.Listener, error) {
	addr, err := listenAddress(flag, addr)
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", addr)
}

func urlOf(l net.Listener) string { return "http://" + l.Addr().String() }
