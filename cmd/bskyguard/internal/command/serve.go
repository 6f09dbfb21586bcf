package command

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/demo"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/metrics"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
)

const (
	envAgentPassword = "BSKYGUARD_AGENT_PASSWORD"
	envOwnerPassword = "BSKYGUARD_OWNER_PASSWORD"

	defaultAddr = "127.0.0.1:2590"
)

func (a *app) serveCommand() *cli.Command {
	return &cli.Command{
		Name: "serve", Usage: "be the PDS of an agent in any language, and guard what it writes", Action: a.serve,
		Description: "It holds the account's password. The agent logs in with $" + envAgentPassword + ", which is also its bearer token at " + gateway.MCPPath + ".\n" +
			"Drafts are sent as the owner approves them. The owner's page takes $" + envOwnerPassword + ".",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "addr", DefaultText: defaultAddr, Usage: "serve the agent on `HOST:PORT`; no host is loopback, and port 0 picks a free one"},
			&cli.StringFlag{Name: "owner-addr", DefaultText: "no page", Usage: "serve the owner's page, /metrics and /healthz on `HOST:PORT`"},
			&cli.StringFlag{Name: "owner-url", Usage: "the `URL` at which the owner reaches that page, for links in notifications"},
			&cli.StringSliceFlag{Name: "notify", DefaultText: "those in $" + envNotify, Usage: "tell the owner at this shoutrrr `URL` when something needs them"},
			&cli.BoolFlag{Name: "demo", Usage: "serve a made-up account on the mock PDS, and print the passwords"},
		}, serviceFlags()...),
	}
}

// serveSettings are what the flags and the environment ask of serve.
type serveSettings struct {
	login         session.Login
	policyFile    string
	agentAddr     string // "" if no agent is served
	agentPassword string
	ownerPassword string
	owner         ownerSettings
	demo          *demo.Demo // nil unless it is one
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

func (a *app) serve(ctx context.Context, cmd *cli.Command) error {
	set, err := a.serveSettings(cmd)
	if set.demo != nil {
		defer set.demo.Close()
	}
	if err != nil {
		return err
	}
	// A port that is taken must not cost one of the few logins allowed.
	var agent net.Listener
	if set.agentAddr != "" {
		if agent, err = listen("addr", set.agentAddr); err != nil {
			return err
		}
		defer agent.Close()
	}
	var owner net.Listener
	if set.owner.addr != "" {
		if owner, err = listen("owner-addr", set.owner.addr); err != nil {
			return err
		}
		defer owner.Close()
	}
	s, err := a.startService(ctx, cmd, set.login, set.policyFile, set.agentPassword, set.ownerPassword)
	if err != nil {
		return err
	}

	if set.demo != nil && filepath.Dir(a.location) == set.demo.Dir {
		if err := set.demo.Draft(ctx, s.ledger); err != nil {
			return err
		}
	}

	measures := metrics.New(metrics.Config{Ledger: s.ledger, Login: s.login, HourlyPoints: set.owner.hourlyPoints, DailyPoints: set.owner.dailyPoints})
	var out serving
	var tasks []task
	if agent != nil {
		g, err := gateway.New(gateway.Config{
			Login: s.login, Client: s.client, Ledger: s.ledger, Identifier: set.login.Identifier, AgentPassword: set.agentPassword,
			Dir: set.login.Dir, Services: s.policy.Current().Services, MCP: s.tools().Handler(), Log: s.log,
			Observe: measures.Observe,
		})
		if err != nil {
			return loginError(err)
		}
		out.URL, out.MCP = urlOf(agent), urlOf(agent)+gateway.MCPPath
		tasks = append(tasks, s.serveOn(agent, g))
	}
	if owner != nil {
		h, err := s.page(set, measures)
		if err != nil {
			return err
		}
		out.Owner = urlOf(owner)
		tasks = append(tasks, s.serveOn(owner, h))
	}
	tasks = append(tasks, s.notifiers(set, out.Owner)...)

	did, _ := s.login.Account()
	s.log.Info("serving", "account", did, "url", out.URL, "owner", out.Owner, "approval", s.policy.Current().Approval)
	defer s.log.Info("stopped")
	a.announce(out, set)
	return s.run(ctx, tasks...)
}

// serveSettings reads them all before anything is opened. The caller closes the
// demo, even after an error.
func (a *app) serveSettings(cmd *cli.Command) (set serveSettings, err error) {
	set = serveSettings{
		policyFile: cmd.String("policy"), agentAddr: cmd.String("addr"),
		agentPassword: env(envAgentPassword), ownerPassword: env(envOwnerPassword),
	}
	if set.owner, err = readOwnerSettings(cmd); err != nil {
		return set, err
	}
	if cmd.Bool("demo") {
		err = a.startDemo(&set)
	} else {
		set.login, err = a.credentials()
	}
	if err != nil {
		return set, err
	}
	if set.owner.addr != "" && set.ownerPassword == "" {
		return set, badInput("set $%s to a long random password for the owner to sign in with", envOwnerPassword)
	}
	// The owner's address alone serves Go agents, which share only the ledger.
	if set.agentAddr != "" || set.agentPassword != "" || set.owner.addr == "" {
		if set.agentAddr = cmp.Or(set.agentAddr, defaultAddr); set.agentPassword == "" {
			return set, badInput("set $%s to a long random password for the agent to log in with", envAgentPassword)
		}
	}
	return set, set.distinctPasswords()
}

func (set serveSettings) distinctPasswords() error {
	holders := map[string]string{}
	for _, p := range [][2]string{{envPassword, set.login.Password}, {envAgentPassword, set.agentPassword}, {envOwnerPassword, set.ownerPassword}} {
		name, password := p[0], p[1]
		if other, taken := holders[password]; taken && password != "" {
			return badInput("$%s and $%s are equal, so whoever holds one holds the other; make them differ", other, name)
		}
		holders[password] = name
	}
	return nil
}

// startDemo takes neither the account nor the ledger from the environment, so
// that trying it on a machine in use touches nothing real.
func (a *app) startDemo(set *serveSettings) (err error) {
	if set.demo, err = demo.Start(); err != nil {
		return err
	}
	d := set.demo
	a.location = cmp.Or(a.location, filepath.Join(d.Dir, "ledger.jsonl"))
	set.login = session.Login{Host: d.PDS.URL(), Identifier: d.Shop.Handle, Password: d.Shop.Password, Dir: d.Dir, Client: httpClient()}
	set.policyFile, set.agentAddr, set.owner.addr = cmp.Or(set.policyFile, d.Policy), cmp.Or(set.agentAddr, ":0"), cmp.Or(set.owner.addr, ":0")
	set.agentPassword, set.ownerPassword = cmp.Or(set.agentPassword, rand.Text()), cmp.Or(set.ownerPassword, rand.Text())
	return nil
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

// serveOn returns the task of serving h on l.
func (s *service) serveOn(l net.Listener, h http.Handler) task {
	return func(ctx context.Context) error { return gateway.Serve(ctx, l, h, s.log) }
}
