package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/demo"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
)

const (
	envAgentPassword = "BSKYGUARD_AGENT_PASSWORD"
	envOwnerPassword = "BSKYGUARD_OWNER_PASSWORD"

	defaultAddr      = "127.0.0.1:2590"
	defaultOwnerAddr = "127.0.0.1:2591"
)

func (a *app) serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "be the PDS of an agent in any language, and guard what it writes", Action: a.serve,
		Description: "It serves every account that was set up, and the owner's page. An agent logs in with the password that setup\n" +
			"printed, which is also its bearer token at " + gateway.MCPPath + ". Drafts are sent as the owner approves them.\n\n" +
			"For the account in $" + envIdentifier + ", the agent's password is $" + envAgentPassword + ", and the page needs --owner-addr.\n" +
			"$" + envOwnerPassword + " opens the page as a reviewer's link does.",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "addr", DefaultText: defaultAddr, Usage: "serve the agent on `HOST:PORT`; no host is loopback, and port 0 picks a free one"},
			&cli.StringFlag{Name: "owner-addr", DefaultText: defaultOwnerAddr, Usage: "serve the owner's page, /metrics and /healthz on `HOST:PORT`"},
			&cli.StringFlag{Name: "owner-url", Usage: "the `URL` at which the owner reaches that page, for links in notifications"},
			&cli.StringSliceFlag{Name: "notify", DefaultText: "those in $" + envNotify, Usage: "tell the owner at this shoutrrr `URL` when something needs them; HANDLE=URL is for one account"},
			&cli.BoolFlag{Name: "demo", Usage: "serve a made-up account on the mock PDS, and print the passwords"},
		}, serviceFlags()...),
	}
}

// serveSettings are what the flags and the environment ask of serve.
type serveSettings struct {
	home.Settings
	home          home.Dir
	agentAddr     string // "" if no agent is served
	agentPassword string // of an account that was not set up
	ownerPassword string
	owner         ownerSettings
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
	if cmd.Bool("demo") {
		if a.demo, err = demo.Start(); err != nil {
			return err
		}
		defer a.demo.Close()
	}
	// Changes are watched for before the accounts are read, so that none is missed.
	changes, unwatched := watchFile(a.settingsFile())
	defer changes.close()
	s := &server{app: a, cmd: cmd, log: a.logger(slog.LevelInfo), stopTasks: func() {}}
	if s.set, err = a.serveSettings(cmd); err != nil {
		return err
	}

	// A port that is taken must not cost one of the few logins allowed.
	var out serving
	listeners := map[net.Listener]http.Handler{}
	if s.set.agentAddr != "" {
		l, err := listen("addr", s.set.agentAddr)
		if err != nil {
			return err
		}
		defer l.Close()
		listeners[l], out.URL, out.MCP = &s.agents, urlOf(l), urlOf(l)+gateway.MCPPath
	}
	if s.set.owner.addr != "" {
		l, err := listen("owner-addr", s.set.owner.addr)
		if err != nil {
			return err
		}
		defer l.Close()
		listeners[l], out.Owner, s.pageURL = &s.page, urlOf(l), urlOf(l)
	}

	err = s.start(ctx)
	defer func() { s.stopTasks() }()
	if err != nil {
		return err
	}
	if unwatched != nil {
		s.log.Warn("the accounts cannot be watched; send SIGHUP after changing them", "err", unwatched)
	}
	for _, svc := range s.services {
		did, _ := svc.login.Account()
		s.log.Info("serving", "account", did, "url", out.URL, "owner", out.Owner, "approval", svc.policy.Current().Approval)
	}
	defer s.log.Info("stopped")
	a.announce(out, s.set)

	all, ctx := errgroup.WithContext(ctx)
	for l, h := range listeners {
		all.Go(func() error { return gateway.Serve(ctx, l, h, s.log) })
	}
	if changes.path != "" {
		changes.run(ctx, s.reload)
	}
	return all.Wait()
}

// settingsFile returns the file that lists the accounts, or "" if they come from elsewhere.
func (a *app) settingsFile() string {
	if a.demo != nil || env(envIdentifier) != "" {
		return ""
	}
	return homeDir().SettingsFile()
}

// start reads every policy before it opens the ledger or logs in.
func (s *server) start(ctx context.Context) error {
	services, _, err := s.prepare(ctx, s.set.Accounts)
	if err != nil {
		return err
	}
	if err := s.startServices(ctx, s.cmd, services, s.set.agentPassword, s.set.ownerPassword); err != nil {
		return err
	}
	if s.demo != nil && filepath.Dir(s.location) == s.demo.Dir {
		if err := s.demo.Draft(ctx, s.ledger); err != nil {
			return err
		}
	}
	return s.use(ctx, services)
}

// serveSettings reads them all before anything is opened.
func (a *app) serveSettings(cmd *cli.Command) (set serveSettings, err error) {
	set = serveSettings{home: homeDir(), agentAddr: cmd.String("addr"), agentPassword: env(envAgentPassword), ownerPassword: env(envOwnerPassword)}
	if set.owner, err = readOwnerSettings(cmd); err != nil {
		return set, err
	}
	if a.demo != nil {
		a.useDemo(cmd, &set)
		return set, set.checkPasswords()
	}
	if set.Settings, err = setUp(); err != nil {
		return set, err
	}
	if len(set.Accounts) == 0 || a.named != "" {
		account, err := a.account()
		if err != nil {
			return set, err
		}
		set.Accounts = []home.Account{account}
	}
	if isSetUp(set.Accounts[0]) {
		set.agentAddr, set.owner.addr = cmp.Or(set.agentAddr, defaultAddr), cmp.Or(set.owner.addr, defaultOwnerAddr)
		return set, nil
	}

	set.Accounts[0].Policy = cmd.String("policy")
	// The owner's address alone serves Go agents, which share only the ledger.
	if set.agentPassword != "" || set.owner.addr == "" {
		set.agentAddr = cmp.Or(set.agentAddr, defaultAddr)
	}
	return set, set.checkPasswords()
}

// checkPasswords is for an account that was not set up.
func (set serveSettings) checkPasswords() error {
	if set.owner.addr != "" && set.ownerPassword == "" {
		if reviewers, _ := set.home.Reviewers(); len(reviewers) == 0 {
			return badInput("set $%s to a long random password for the owner to sign in with, or run: bskyguard reviewers add NAME", envOwnerPassword)
		}
	}
	if set.agentAddr != "" && set.agentPassword == "" {
		return badInput("set $%s to a long random password for the agent to log in with", envAgentPassword)
	}
	holders := map[string]string{}
	for _, p := range [][2]string{{envPassword, set.Accounts[0].AppPassword}, {envAgentPassword, set.agentPassword}, {envOwnerPassword, set.ownerPassword}} {
		name, password := p[0], p[1]
		if other, taken := holders[password]; taken && password != "" {
			return badInput("$%s and $%s are equal, so whoever holds one holds the other; make them differ", other, name)
		}
		holders[password] = name
	}
	return nil
}

// useDemo takes no account, reviewer or ledger from the environment, so that trying it
// on a machine in use touches nothing real.
func (a *app) useDemo(cmd *cli.Command, set *serveSettings) {
	d := a.demo
	a.location, a.named = cmp.Or(a.location, filepath.Join(d.Dir, "ledger.jsonl")), ""
	set.home = home.Dir(d.Dir)
	set.Accounts = []home.Account{{Host: d.PDS.URL(), Handle: d.Shop.Handle, AppPassword: d.Shop.Password, Policy: cmp.Or(cmd.String("policy"), d.Policy)}}
	set.agentAddr, set.owner.addr = cmp.Or(set.agentAddr, ":0"), cmp.Or(set.owner.addr, ":0")
	set.agentPassword, set.ownerPassword = cmp.Or(set.agentPassword, rand.Text()), cmp.Or(set.ownerPassword, rand.Text())
}

// listen takes an address with no host for loopback, where net.Listen would take
// it for every interface.
func listen(flag, addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, badInput("--%s takes HOST:PORT or :PORT: %w", flag, err)
	}
	return net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

func urlOf(l net.Listener) string { return "http://" + l.Addr().String() }
