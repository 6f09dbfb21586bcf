package main

import (
	"context"
	"math/rand/v2"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A stage is the PDS, the accounts and the jobs of one run.
type stage struct {
	settings
	brief    brief
	jobs     []job
	agent    *testbed.Account // reaches the PDS with no proxy between
	mock     *mockpds.Server  // nil for the reference
	proxy    *httptest.Server // nil for the mock
	faults   *faults
	gateways []*gateway

	killed atomic.Int64
	mu     sync.Mutex
	told   []news
}

func newStage(ctx context.Context, set settings, dir string) (_ *stage, err error) {
	s := &stage{settings: set, faults: &faults{share: set.faults, rng: rand.New(rand.NewPCG(set.seed, 1))}}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	hosts := set.reference
	if hosts.Home == "" {
		if s.mock, err = mockpds.Listen(""); err != nil {
			return nil, err
		}
		hosts = testbed.Hosts{Home: s.mock.URL(), Away: s.mock.URL()}
	}
	if s.agent, err = testbed.SignUp(ctx, hosts.Home, "agent"); err != nil {
		return nil, err
	}
	reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
	if err != nil {
		return nil, err
	}
	s.brief = brief{Host: hosts.Home, Auth: s.agent.Auth, Began: syntax.DatetimeNow().String()}
	if s.brief.Ledger, err = newLedger(dir, set.postgres); err != nil {
		return nil, err
	}
	s.jobs = plan(rand.New(rand.NewPCG(set.seed, 0)), set.writes, s.mock != nil, set.program != "")
	if err := s.postTargets(ctx, reader); err != nil {
		return nil, err
	}
	if err := hosts.Indexed(ctx); err != nil {
		return nil, err
	}

	if s.mock != nil {
		s.brief.Convo = s.mock.Account(s.agent.Auth.Handle).Convo(s.mock.Account(reader.Auth.Handle))
		s.mock.InjectFunc(s.faults.forMock)
	} else if s.proxy, err = testbed.Proxy(hosts.Home, s.faults.forProxy); err != nil {
		return nil, err
	} else {
		s.brief.Host = s.proxy.URL
	}
	if set.program == "" || s.jobs == nil {
		return s, nil
	}
	if err := s.startGateway(ctx, dir, "gateway", workersPolicy); err != nil {
		return s, err
	}
	s.brief.Gateway = s.gateways[0].brief
	s.planGatewayKills()
	return s, nil
}

// postTargets makes each a reply to the agent, since only those may be reposted.
func (s *stage) postTargets(ctx context.Context, reader *testbed.Account) (err error) {
	if s.brief.Root, err = s.agent.Post(ctx, "Ask me anything.", nil); err != nil {
		return err
	}
	toAgent := &bsky.FeedPost_ReplyRef{Root: s.brief.Root, Parent: s.brief.Root}
	for _, j := range s.jobs {
		for i, d := range j.Deeds {
			if !d.needsTarget() {
				continue
			}
			if j.Deeds[i].Target, err = reader.Post(ctx, "Why?", toAgent); err != nil {
				return err
			}
		}
	}
	return nil
}

// calm ends the gateways and the faults, and lets every late commit land.
func (s *stage) calm() {
	_ = s.stopGateways() // The run has reported their errors.
	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.mock != nil {
		s.mock.InjectFunc(nil)
	}
	s.faults.land()
}

func (s *stage) close() {
	if s.calm(); s.mock != nil {
		s.mock.Close()
	}
}
