package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// A gatewayBrief is what a worker needs to use the gateway.
type gatewayBrief struct {
	URLFile string        // holds the address of the latest process
	Auth    xrpc.AuthInfo // from the first process, and good for them all
}

// A gateway is "bskyguard serve" on the workers' ledger, started again each time
// that it is killed.
type gateway struct {
	brief  gatewayBrief
	start  func() (*testbed.Gateway, error)
	kill   chan struct{}
	stop   func() error
	killed int // final once stop has returned
}

const (
	withoutHourlyGuards = `
guards.loop = { mode = "off", reason = "` + noHourlyGuards + `" }
guards.rate = { mode = "off", reason = "` + noHourlyGuards + `" }
`
	workersPolicy = withoutHourlyGuards + `guards.repeat = { mode = "off", reason = "` + noRepeatGuard + `" }`
)

// startGateway adds one to s.gateways.
func (s *stage) startGateway(ctx context.Context, dir, name, policyText string) error {
	policy, urlFile := filepath.Join(dir, name+".toml"), filepath.Join(dir, name+".url")
	if err := os.WriteFile(policy, []byte(policyText), 0o600); err != nil {
		return err
	}
	setup := testbed.Setup{
		Program: s.program, Host: s.brief.Host, Identifier: s.agent.Auth.Handle, Password: s.agent.Password, Ledger: s.brief.Ledger, Sessions: dir,
	}
	g := &gateway{kill: make(chan struct{}), start: func() (process *testbed.Gateway, err error) {
		for range 5 { // The faults reach its login too.
			if process, err = setup.Serve(ctx, "--policy", policy, "--hourly-points=1000000000", "--daily-points=1000000000"); err == nil {
				return process, errors.Join(os.WriteFile(urlFile+".new", []byte(process.URL), 0o600), os.Rename(urlFile+".new", urlFile))
			}
		}
		return nil, err
	}}
	process, err := g.start()
	if err != nil {
		return err
	}
	stopping, stopped := make(chan struct{}), make(chan error)
	go func() { stopped <- g.supervise(process, stopping) }()
	g.stop = sync.OnceValue(func() error { close(stopping); return <-stopped })
	s.gateways = append(s.gateways, g)

	agent, err := process.LogIn(ctx)
	if err != nil {
		return err
	}
	g.brief = gatewayBrief{URLFile: urlFile, Auth: *agent.Auth}
	return nil
}

func (s *stage) stopGateways() (err error) {
	for _, g := range s.gateways {
		err = errors.Join(err, g.stop())
	}
	return err
}

// gatewayKills is final once the gateways are stopped.
func (s *stage) gatewayKills() (n int) {
	for _, g := range s.gateways {
		n += g.killed
	}
	return n
}

// planGatewayKills picks jobs twice as often as for a worker, since only those
// that use the gateway count. The first always is one.
func (s *stage) planGatewayKills() {
	rng, first := rand.New(rand.NewPCG(s.seed, math.MaxUint64)), s.kills > 0
	for i, j := range s.jobs {
		if routes()[j.Route].remote && (first || rng.Float64() < 2*s.kills) {
			s.jobs[i].KillGateway, first = 1+time.Duration(rng.Int64N(int64(killWindow))), false
		}
	}
}

// supervise returns an error if the last process does not end cleanly.
func (g *gateway) supervise(process *testbed.Gateway, stopping <-chan struct{}) (err error) {
	for {
		select {
		case <-stopping:
			if err := process.Stop(); err != nil {
				return fmt.Errorf("the gateway failed: %w: %s", err, process.Log())
			}
			return nil
		case <-g.kill:
			process.Kill()
			g.killed++
			if process, err = g.start(); err != nil {
				return err
			}
		}
	}
}

// killAfter does nothing if the gateway is down at that moment.
func (g *gateway) killAfter(d time.Duration) {
	time.AfterFunc(d, func() {
		select {
		case g.kill <- struct{}{}:
		default:
		}
	})
}
