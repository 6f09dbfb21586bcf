package command

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/metrics"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

// A server is a run of serve. It follows the accounts as they are set up and removed.
type server struct {
	*app
	cmd *cli.Command
	set serveSettings
	log *slog.Logger

	services     []*service
	agents, page liveHandler
	pageURL      string // where the page listens, or ""
	stopTasks    func()
}

// A liveHandler can be replaced while it serves.
type liveHandler struct{ atomic.Pointer[http.Handler] }

func (h *liveHandler) set(next http.Handler) { h.Store(&next) }

func (h *liveHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) { (*h.Load()).ServeHTTP(w, r) }

// prepare returns a service for each account whose policy can be read. fresh are those
// of them that are not running yet.
func (s *server) prepare(ctx context.Context, accounts []home.Account) (all, fresh []*service, err error) {
	for _, account := range accounts {
		if i := slices.IndexFunc(s.services, func(running *service) bool { return running.account == account }); i >= 0 {
			all = append(all, s.services[i])
			continue
		}
		next, fault := s.newService(ctx, s.cmd, s.log, account, s.set.agentAddr != "")
		if fault != nil {
			err = errors.Join(err, fault)
			continue
		}
		all, fresh = append(all, next), append(fresh, next)
	}
	return all, fresh, err
}

// reload serves the accounts as they now are. One with a mistake holds up no other, since
// the change may be that another must be shut out.
func (s *server) reload(ctx context.Context) {
	settings, err := setUp()
	if err != nil {
		s.log.Error("accounts not reloaded; the previous ones are still served", "err", err)
		return
	}
	s.set.Settings = settings
	all, fresh, err := s.prepare(ctx, slices.DeleteFunc(settings.Accounts, func(a home.Account) bool { return !s.shows(a.DID) }))
	err = errors.Join(err, s.startServices(ctx, s.cmd, fresh, s.set.ownerPassword))
	all = slices.DeleteFunc(all, func(next *service) bool { return next.client == nil })
	if err := errors.Join(err, s.use(ctx, all)); err != nil {
		s.log.Error("an account is not served; send SIGHUP once that is put right", "err", err)
	}
	s.log.Info("accounts reloaded", "accounts", len(all))
}

// use makes services the ones that are served. After an error no request is.
func (s *server) use(ctx context.Context, services []*service) error {
	agents, page, err := s.handlers(services)
	if err != nil || len(services) == 0 {
		agents = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "no account is being served", http.StatusServiceUnavailable)
		})
		page = agents
	}
	s.agents.set(agents)
	s.page.set(page)

	s.stopTasks()
	for _, old := range s.services {
		if !slices.Contains(services, old) {
			old.watcher.close()
		}
	}
	s.services = services
	s.stopTasks = s.runServices(ctx, services, s.notifiers()...)
	return err
}

func (s *server) handlers(services []*service) (agents, page http.Handler, err error) {
	if len(services) == 0 {
		return nil, nil, nil
	}
	measured := metrics.Config{Ledger: s.ledger, HourlyPoints: s.set.owner.hourlyPoints, DailyPoints: s.set.owner.dailyPoints}
	for _, svc := range services {
		account := metrics.Account{Login: svc.login, Auditor: svc.auditor}
		if isSetUp(svc.account) {
			account.Label = svc.account.Handle
		}
		measured.Accounts = append(measured.Accounts, account)
	}
	measures := metrics.New(measured)

	var mux gateway.Mux
	for _, svc := range services {
		if s.set.agentAddr == "" {
			break
		}
		g, err := s.gateway(svc, measures)
		if err != nil {
			return nil, nil, loginError(err)
		}
		mux = append(mux, g)
	}
	if s.set.owner.addr != "" {
		page, err = s.ownersPage(services, measures)
	}
	return mux, page, err
}

func (s *server) gateway(svc *service, measures *metrics.Metrics) (*gateway.Gateway, error) {
	agent := svc.account.Agent
	if !isSetUp(svc.account) {
		did, _ := svc.login.Account()
		agent = password.ForAgent(did, s.set.agentPassword)
	}
	return gateway.New(gateway.Config{
		Login: svc.login, Client: svc.client, Ledger: s.ledger, Identifier: svc.account.Handle, Agent: agent, Dir: s.sessionsDir(),
		Services: func() []string { return svc.policy.Current().Services },
		MCP:      sync.OnceValue(func() http.Handler { return svc.tools().Handler() }),
		Log:      svc.log, Observe: measures.Observe,
	})
}
