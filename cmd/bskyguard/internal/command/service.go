package command

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/mcptools"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/sender"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	policies "github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// idleUpstream is how many connections to the PDS are kept for reuse. Go's
// default of 2 would open a new one for most requests of a busy agent.
const idleUpstream = 128

// A service is what a command that keeps running has for each account.
type service struct {
	account home.Account
	log     *slog.Logger
	ledger  *ledgerfile.Ledger
	policy  *policies.Live
	watcher *fileWatcher
	login   *session.Keeper
	// client is guarded under policy, and seals what comes without a batch.
	client *atclient.APIClient
	// ownerClient has no policy of its own, and judges a batch by its seal's.
	ownerClient *atclient.APIClient
	sender      *sender.Sender
	// servesAgent is false if only the owner is served. Nothing is then sealed under policy.
	servesAgent bool
	auditor     *audit.Auditor
}

// serviceFlags are for the commands that start a service.
func serviceFlags() []cli.Flag {
	return append([]cli.Flag{policyFlag(), noPolicyFlag()}, limitFlags()...)
}

// logger writes to standard error. Its handlers escape control characters.
func (a *app) logger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

// policyOf returns the file of an account's policy, or "" for the default one.
func (a *app) policyOf(cmd *cli.Command, account home.Account, servesAgent bool) (string, error) {
	if !isSetUp(account) && !servesAgent {
		return account.Policy, nil
	}
	if !isSetUp(account) {
		return account.Policy, a.checkPolicyChosen(cmd, account.Policy)
	}
	if cmd.IsSet("policy") || cmd.Bool("no-policy") {
		return "", badInput("each account that was set up has its own policy; to change it, edit %s", homeDir().PolicyFile(account))
	}
	return homeDir().PolicyFile(account), nil
}

// newService reads an account's policy. It makes no request, and does not need the ledger.
func (a *app) newService(ctx context.Context, cmd *cli.Command, log *slog.Logger, account home.Account, servesAgent bool) (*service, error) {
	path, err := a.policyOf(cmd, account, servesAgent)
	if err != nil {
		return nil, err
	}
	s := &service{account: account, log: log, servesAgent: servesAgent}
	if isSetUp(account) {
		s.log = log.With("account", account.Handle)
	}
	return s, s.openPolicy(ctx, path)
}

// startServices opens the ledger if need be, and logs in to all the accounts side by
// side. secrets are the passwords, besides the account's, that no write may hold.
func (a *app) startServices(ctx context.Context, cmd *cli.Command, services []*service, secrets ...string) error {
	if a.ledger == nil {
		// An error that ends the command is printed as any command's is.
		a.warnings = a.logger(slog.LevelInfo)
		err := a.open(ctx, mayCreate)
		a.warnings = nil
		if err != nil {
			return err
		}
	}
	errs := make([]error, len(services))
	var all sync.WaitGroup
	for i, s := range services {
		all.Go(func() { errs[i] = a.startService(ctx, cmd, s, secrets) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (a *app) startService(ctx context.Context, cmd *cli.Command, s *service, secrets []string) error {
	login, err := a.loginOf(s.account)
	if err != nil {
		return err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = idleUpstream, idleUpstream, requestTimeout
	login.Client.Transport = transport
	if isSetUp(s.account) {
		s.login = session.KeepKnown(ctx, login, s.account.Handle, s.account.PDS, s.log, secrets...)
	} else if s.login, err = session.Keep(ctx, login, s.log, secrets...); err != nil {
		return loginError(err)
	}
	did, _ := s.login.Account()
	if !a.shows(did) {
		return a.errOtherAccount()
	}
	if s.servesAgent {
		if err := a.checkNotForgotten(ctx, cmd, s.policy.Path(), did); err != nil {
			return err
		}
	}
	s.ledger = a.ledger
	s.rememberPolicy(ctx)

	common := []guardedxrpc.Option{
		guardedxrpc.WithLedger(s.ledger),
		guardedxrpc.WithLivePolicy(s.policy),
		guardedxrpc.WithSecrets(login.Password),
		guardedxrpc.WithWriteLimits(cmd.Int("hourly-points"), cmd.Int("daily-points")),
		guardedxrpc.WithLogger(a.logger(slog.LevelError)), // Its warnings quote refusals, which can quote drafts.
	}
	// What the owner approved goes under the policy that it was sealed with, which
	// may be another agent's. A gateway's drafts must also pass the policy of today.
	s.ownerClient = guardedxrpc.WrapAPI(s.login.Client(), append(slices.Clone(common), guardedxrpc.WithSealedPolicy())...)
	s.auditor = a.auditor(s.login.Client())
	s.auditor.Client.Auth, s.auditor.Log = nil, s.log // A repo is public, so it is watched even if the login dies.
	s.sender = sender.New(s.ownerClient, s.ledger, s.log)
	s.sender.Look = s.auditor.Look
	s.client = guardedxrpc.WrapAPI(s.login.Client(), append(slices.Clone(common), guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent())...)
	if s.login.Health() == nil {
		s.sender.Settle(ctx)
	}
	return nil
}

func (s *service) tools() *mcptools.Server {
	return mcptools.New(mcptools.Config{
		Client: s.client, Ledger: s.ledger, Policy: s.policy, Secrets: s.login.Secrets, Look: s.auditor.Look, Version: version(), Log: s.log,
	})
}

// A task runs until its context ends, and then finishes what it has in hand.
type task func(context.Context)

// tasks returns what must run for as long as the account is served.
func (s *service) tasks() []task {
	return []task{
		s.login.Watch,
		s.auditor.Run,
		func(ctx context.Context) { s.watcher.run(ctx, s.reloadPolicy) },
	}
}

// runServices starts their tasks and some others. stop ends them all, and waits.
func (a *app) runServices(ctx context.Context, services []*service, tasks ...task) (stop func()) {
	var senders []*sender.Sender
	for _, s := range services {
		senders = append(senders, s.sender)
		tasks = append(tasks, s.tasks()...)
	}
	tasks = append(tasks, func(ctx context.Context) { sender.Run(ctx, a.ledger, a.logger(slog.LevelInfo), senders...) })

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
