package command

import (
	"context"
	"log/slog"
	"net/http"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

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

// A service is what the commands that keep running have in common.
type service struct {
	log     *slog.Logger
	ledger  *ledgerfile.Ledger
	policy  *policies.Live
	watcher *policyWatcher
	login   *session.Keeper
	// client is guarded under policy, and seals what comes without a batch.
	client *atclient.APIClient
	// ownerClient has no policy of its own, and judges a batch by its seal's.
	ownerClient *atclient.APIClient
	sender      *sender.Sender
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

// startService opens the ledger and logs in. secrets are the passwords, besides
// the account's, that no write may hold.
func (a *app) startService(ctx context.Context, cmd *cli.Command, login session.Login, policyFile string, secrets ...string) (s *service, err error) {
	s = &service{log: a.logger(slog.LevelInfo)}
	if err := a.checkPolicyChosen(cmd, policyFile); err != nil {
		return nil, err
	}
	if err := s.openPolicy(ctx, policyFile); err != nil {
		return nil, err
	}
	// An error that ends the command is printed as any command's is.
	a.warnings = s.log
	defer func() { a.warnings = nil }()
	if err := a.open(ctx, mayCreate); err != nil {
		return nil, err
	}
	s.ledger = a.ledger

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = idleUpstream, idleUpstream, requestTimeout
	login.Client.Transport = transport
	login.Warn = func(err error) { s.log.Error("session not saved", "cause", session.Describe(err)) }
	if s.login, err = session.Keep(ctx, login, s.log, secrets...); err != nil {
		return nil, loginError(err)
	}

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
	s.sender = sender.New(s.ownerClient, s.ledger, s.log)
	s.client = guardedxrpc.WrapAPI(s.login.Client(), append(slices.Clone(common), guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent())...)
	s.sender.Settle(ctx)
	return s, nil
}

func (s *service) tools() *mcptools.Server {
	return mcptools.New(mcptools.Config{
		Client: s.client, Ledger: s.ledger, Policy: s.policy, Secrets: s.login.Secrets, Version: version(), Log: s.log,
	})
}

// A task runs until its context ends, and then finishes what it has in hand.
type task func(context.Context) error

// run runs tasks beside the sender, until ctx ends or one of them returns. It
// waits for them all.
func (s *service) run(ctx context.Context, tasks ...task) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tasks = append(tasks,
		func(ctx context.Context) error { s.sender.Run(ctx); return nil },
		func(ctx context.Context) error { s.login.Watch(ctx); return nil },
		func(ctx context.Context) error { s.watcher.run(ctx, s.reloadPolicy); return nil },
	)
	var all errgroup.Group
	for _, t := range tasks {
		all.Go(func() error { defer stop(); return t(ctx) })
	}
	return all.Wait()
}
