package command

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/demo"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/mcptools"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/metrics"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/notify"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/page"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/sender"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	policies "github.com/bskyguard/bskyguard/internal/policy"
)

const (
	// idleUpstream is how many connections to the PDS are kept for reuse. Go's
	// default of 2 would open a new one for most requests of a busy agent.
	idleUpstream = 128
	// notifyEvery is the time between looks at the ledger for news, over all accounts.
	notifyEvery = 100 * time.Millisecond
	// watchEvery is the time between looks at a file, and so how long it must stay as it is
	// before it is read. An editor saves in steps, and half a file can be a more lenient policy.
	watchEvery = 250 * time.Millisecond
)

// A server is a run of serve or mcp. It follows the accounts and their policies as they change.
type server struct {
	*app
	demo *demo.Demo // nil unless it runs one

	policyPath string // for the account in the variables
	// servesAgent is false if only the owner is served. Nothing is then sealed.
	servesAgent          bool
	agentAddr, ownerAddr string // ownerAddr is "" if there is no page
	localPageURL         string
	notify               []*notify.Destination

	settingsFile watchedFile // has no path unless the accounts are to be followed
	hangups      chan os.Signal
	services     []*service
	agents, page liveHandler
}

// A service is what a server has for each account.
type service struct {
	account    home.Account
	did        syntax.DID
	agent      password.Agent
	log        *slog.Logger
	policy     *policies.Live
	policyFile watchedFile
	login      *session.Keeper
	// client is guarded under policy, and seals what comes without a batch.
	client *atclient.APIClient
	// ownerClient judges a batch by the policy that it was sealed with, which may be
	// another agent's. A gateway's drafts must also pass the policy of today.
	ownerClient *atclient.APIClient
	sender      *sender.Sender
	auditor     *audit.Auditor
	tools       func() *mcptools.Server
}

// newServer catches SIGHUP, until the caller stops that.
func newServer(a *app) *server {
	a.log = a.logger(slog.LevelInfo)
	s := &server{
		app: a, servesAgent: true, hangups: make(chan os.Signal, 1),
		policyPath: a.cmd.String("policy"), agentAddr: a.cmd.String("addr"), ownerAddr: a.cmd.String("owner-addr"),
	}
	signal.Notify(s.hangups, syscall.SIGHUP)
	return s
}

// start opens the ledger and logs in, but not before it has checked every policy.
func (s *server) start(ctx context.Context, accounts []home.Account) error {
	for _, account := range accounts {
		if isSetUp(account) && (s.policyPath != "" || s.cmd.Bool("no-policy")) {
			return badInput("each account that was set up has its own policy; to change it, edit %s", account.Policy)
		}
		path := cmp.Or(account.Policy, s.policyPath)
		if err := s.checkNoPolicyNearby(path); err != nil && s.servesAgent {
			return err
		}
		if _, err := policies.OpenLive(path); err != nil {
			return badInput("%w", err)
		}
	}
	if err := s.open(ctx, mayCreate); err != nil {
		return err
	}
	return s.setAccounts(ctx, accounts)
}

// setAccounts leaves s with a service for each account, starting the new ones side by side.
// One that cannot start holds up no other, since the change may be that another must be shut out.
func (s *server) setAccounts(ctx context.Context, accounts []home.Account) error {
	services, errs := make([]*service, len(accounts)), make([]error, len(accounts))
	var all sync.WaitGroup
	for i, account := range accounts {
		if j := slices.IndexFunc(s.services, func(running *service) bool { return running.account == account }); j >= 0 {
			services[i] = s.services[j]
		} else {
			all.Go(func() { services[i], errs[i] = s.newService(ctx, account) })
		}
	}
	all.Wait()
	s.services = slices.DeleteFunc(services, func(svc *service) bool { return svc == nil })
	return errors.Join(errs...)
}

func (s *server) newService(ctx context.Context, account home.Account) (svc *service, err error) {
	svc = &service{account: account, agent: account.Agent, log: s.log, policyFile: watch(cmp.Or(account.Policy, s.policyPath))}
	if svc.policy, err = policies.OpenLive(svc.policyFile.path); err != nil {
		return nil, badInput("%w", err)
	}
	if err := s.logIn(ctx, svc); err != nil {
		return nil, err
	}
	if s.servesAgent {
		if err := s.checkNoPolicyBefore(ctx, svc.policy.Path(), svc.did); err != nil {
			return nil, err
		}
		s.notePolicy(ctx, svc.did, svc.policy)
	}

	live := guardedxrpc.WithLivePolicy(svc.policy)
	errorsOnly := guardedxrpc.WithLogger(s.logger(slog.LevelError)) // Its warnings quote refusals, which can quote drafts.
	svc.client = s.guard(svc.login.Client(), account, live, errorsOnly, guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent())
	svc.ownerClient = s.guard(svc.login.Client(), account, live, errorsOnly, guardedxrpc.WithSealedPolicy())
	svc.auditor = s.auditor(svc.login.Client())
	svc.auditor.Client.Auth, svc.auditor.Log = nil, svc.log // A repo is public, so it is watched even if the login dies.
	svc.sender = sender.New(svc.ownerClient, s.ledger, svc.log)
	svc.sender.Look = svc.auditor.Look
	svc.tools = sync.OnceValue(func() *mcptools.Server {
		return mcptools.New(mcptools.Config{
			Client: svc.client, Ledger: s.ledger, Policy: svc.policy, Secrets: svc.login.Secrets, Look: svc.auditor.Look, Version: version(), Log: svc.log,
		})
	})
	if svc.login.Health() == nil {
		svc.sender.Settle(ctx)
	}
	return svc, nil
}

// logIn gives svc its login and its DID. Only for the account in the variables is a
// login that fails an error, since nothing else says which account that is.
func (s *server) logIn(ctx context.Context, svc *service) (err error) {
	login := s.loginOf(svc.account)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = idleUpstream, idleUpstream, requestTimeout
	login.Client.Transport = transport
	secrets := []string{s.env[envAgentPassword], s.env[envOwnerPassword]}
	if isSetUp(svc.account) {
		svc.did, svc.log = svc.account.DID, s.log.With("account", svc.account.Handle)
		svc.login = session.KeepKnown(ctx, login, svc.account.Handle, svc.account.PDS, svc.log, secrets...)
		return nil
	}
	if svc.login, err = session.Keep(ctx, login, svc.log, secrets...); err != nil {
		return loginError(err)
	}
	svc.did, _ = svc.login.Account()
	if s.env[envAgentPassword] != "" {
		svc.agent = password.ForAgent(svc.did, s.env[envAgentPassword])
	}
	return s.checkLoggedInAs(svc.did)
}

// run does what the services do unasked, until ctx ends. It reads a file again when
// that has been saved, and all of them on SIGHUP.
func (s *server) run(ctx context.Context) {
	stop := startTasks(ctx, s.tasks()...)
	for tick := time.Tick(watchEvery); ; {
		hangup := false
		select {
		case <-tick:
		case <-s.hangups:
			hangup = true
		case <-ctx.Done():
			stop()
			return
		}
		for _, svc := range s.services {
			if svc.policyFile.saved() || hangup {
				s.reloadPolicy(ctx, svc)
			}
		}
		if s.settingsFile.path != "" && (s.settingsFile.saved() || hangup) {
			s.reloadAccounts(ctx)
			stop()
			stop = startTasks(ctx, s.tasks()...)
		}
	}
}

func (s *server) reloadPolicy(ctx context.Context, svc *service) {
	if err := svc.policy.Reload(); err != nil {
		svc.log.Error("policy not reloaded; the previous one still applies", "err", err)
		return
	}
	if s.servesAgent {
		s.notePolicy(ctx, svc.did, svc.policy)
	}
	svc.log.Info("policy reloaded", "file", svc.policy.Path(), "approval", svc.policy.Current().Approval)
	svc.sender.Wake()
}

func (s *server) reloadAccounts(ctx context.Context) {
	settings, err := s.env.home().Settings()
	if err != nil {
		s.log.Error("accounts not reloaded; the previous ones are still served", "err", err)
		return
	}
	s.settings = settings
	err = s.setAccounts(ctx, slices.DeleteFunc(slices.Clone(settings.Accounts), func(a home.Account) bool { return !s.shows(a.DID) }))
	if err := errors.Join(err, s.route()); err != nil {
		s.log.Error("an account is not served; send SIGHUP once that is put right", "err", err)
	}
	s.log.Info("accounts reloaded", "accounts", len(s.services))
}

// A task runs until its context ends, and then finishes what it has in hand.
type task func(context.Context)

// startTasks returns a function that ends them all, and waits.
func startTasks(ctx context.Context, tasks ...task) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var all sync.WaitGroup
	for _, t := range tasks {
		all.Go(func() { t(ctx) })
	}
	return func() {
		cancel()
		all.Wait()
	}
}

// tasks returns what must run for as long as the accounts are served.
func (s *server) tasks() (tasks []task) {
	var senders []*sender.Sender
	for _, svc := range s.services {
		senders = append(senders, svc.sender)
		tasks = append(tasks, svc.login.Watch, svc.auditor.Run)
	}
	for i, d := range s.notify {
		notifiers := s.notifiers(d)
		if notifiers == nil {
			s.log.Warn("a URL to notify is for an account that is not served", "number", i+1)
		}
		tasks = append(tasks, notifiers...)
	}
	return append(tasks, func(ctx context.Context) { sender.Run(ctx, s.ledger, s.log, senders...) })
}

// notifiers returns a task for each account that d is to be told of.
func (s *server) notifiers(d *notify.Destination) (tasks []task) {
	pageURL := cmp.Or(s.pageURL(), s.localPageURL)
	for _, svc := range s.services {
		_, handle := svc.login.Account()
		if d.Account != "" && d.Account != svc.did.String() && !strings.EqualFold(d.Account, handle) {
			continue
		}
		c := notify.Config{Ledger: s.ledger, Health: svc.login.Health, Policy: svc.policy, Account: handle, PageURL: pageURL, Log: svc.log}
		if d.Account == "" {
			c.Every = notifyEvery * time.Duration(len(s.services))
		}
		if isSetUp(svc.account) || d.Account != "" {
			c.Only = svc.did
		}
		tasks = append(tasks, func(ctx context.Context) { c.Run(ctx, d) })
	}
	return tasks
}

// pageURL returns the address at which the owner reaches the page, or "" if nobody has said.
func (s *server) pageURL() string { return cmp.Or(s.ownerURL, s.settings.OwnerURL) }

// A liveHandler can be replaced while it serves.
type liveHandler struct{ atomic.Pointer[http.Handler] }

func (h *liveHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) { (*h.Load()).ServeHTTP(w, r) }

// route passes the requests to the services that there now are. After an error none is served.
func (s *server) route() (err error) {
	var agents, page http.Handler
	if len(s.services) > 0 {
		agents, page, err = s.handlers()
	}
	if agents == nil {
		agents = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "no account is being served", http.StatusServiceUnavailable)
		})
		page = agents
	}
	s.agents.Store(&agents)
	s.page.Store(&page)
	return err
}

func (s *server) handlers() (agents, owner http.Handler, err error) {
	measured := metrics.Config{Ledger: s.ledger, HourlyPoints: s.hourlyPoints, DailyPoints: s.dailyPoints}
	for _, svc := range s.services {
		account := metrics.Account{Login: svc.login, Auditor: svc.auditor}
		if isSetUp(svc.account) {
			account.Label = svc.account.Handle
		}
		measured.Accounts = append(measured.Accounts, account)
	}
	measures := metrics.New(measured)
	if s.ownerAddr != "" {
		if owner, err = s.ownersPage(measures); err != nil {
			return nil, nil, err
		}
	}
	var mux gateway.Mux
	if !s.servesAgent {
		return mux, owner, nil
	}
	for _, svc := range s.services {
		g, err := gateway.New(gateway.Config{
			Login: svc.login, Client: svc.client, Ledger: s.ledger, Identifier: svc.account.Handle, Agent: svc.agent, Dir: s.env.sessions(),
			Services: func() []string { return svc.policy.Current().Services },
			MCP:      sync.OnceValue(func() http.Handler { return svc.tools().Handler() }),
			Log:      svc.log, Observe: measures.Observe,
		})
		if err != nil {
			return nil, nil, loginError(err)
		}
		mux = append(mux, g)
	}
	return mux, owner, nil
}

func (s *server) ownersPage(metrics http.Handler) (_ http.Handler, err error) {
	c := page.Config{
		Ledger: s.ledger, HourlyPoints: s.hourlyPoints, DailyPoints: s.dailyPoints, Metrics: metrics, Log: s.log,
		Home: s.env.home(), Password: s.env[envOwnerPassword], Dir: s.env.sessions(), Name: s.env[envHome],
	}
	if first := s.services[0]; !isSetUp(first.account) {
		c.Name = first.did.String()
	}
	if address := s.pageURL(); address != "" {
		if c.URL, err = url.Parse(address); err != nil {
			return nil, err
		}
	}
	for _, svc := range s.services {
		account := &page.Account{Client: svc.ownerClient, Login: svc.login, Wake: svc.sender.Wake}
		if s.servesAgent {
			account.Policy = svc.policy
		}
		c.Accounts = append(c.Accounts, account)
	}
	return page.New(c)
}

// A watchedFile notices that a file was saved. It goes by what the path leads to, so it
// works for a file that an editor replaces, a link, and a mount of any kind.
type watchedFile struct {
	path     string
	seen     os.FileInfo // nil while the file is missing
	changing bool        // at the latest look
}

// watch is to be called before the file is first read, so that no save is missed.
func watch(path string) watchedFile {
	seen, _ := os.Stat(path) // Reading it reports what is wrong.
	return watchedFile{path: path, seen: seen}
}

// saved reports whether the file changed before the previous call, and has not since.
func (w *watchedFile) saved() bool {
	before, now, wasChanging := w.seen, watch(w.path).seen, w.changing
	w.seen, w.changing = now, (before == nil) != (now == nil)
	if before != nil && now != nil {
		w.changing = !os.SameFile(before, now) || !before.ModTime().Equal(now.ModTime()) || before.Size() != now.Size() || before.Mode() != now.Mode()
	}
	return wasChanging && !w.changing
}
