package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// killWindow is the longest that a doomed process lives, some jobs' worth.
const killWindow = 50 * time.Millisecond

// run has the race for the budget run, and then every job done.
func (s *stage) run(ctx context.Context) error {
	if err := s.share(ctx, raceJobs(s.processes)); err != nil {
		return err
	}
	return errors.Join(s.share(ctx, s.jobs), s.stopGateways())
}

// share spreads jobs over the processes. Every other process makes no retries,
// so that its calls often end in ErrOutcomeUnknown.
func (s *stage) share(ctx context.Context, jobs []job) error {
	queue := make(chan job, len(jobs))
	for _, j := range jobs {
		queue <- j
	}
	close(queue)
	g, running := errgroup.WithContext(ctx)
	for n := range s.processes {
		b := s.brief
		b.Retries = 3 * (n % 2)
		g.Go(func() error { return s.supervise(running, b, rand.New(rand.NewPCG(s.seed, uint64(2+n))), queue) })
	}
	err := g.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// supervise keeps one process at work, and hands the job of one that it killed
// to the next.
func (s *stage) supervise(ctx context.Context, b brief, rng *rand.Rand, queue <-chan job) error {
	j, more := <-queue
	for more {
		p, err := startProcess(ctx, b)
		if err != nil {
			return err
		}
		for more {
			if rng.Float64() < s.kills {
				p.killAfter(time.Duration(rng.Int64N(int64(killWindow))))
			}
			if j.KillGateway > 0 && !j.Again {
				s.gateways[0].killAfter(j.KillGateway)
			}
			if !p.do(j, s.note) {
				j.Again = true
				break
			}
			j, more = <-queue
		}
		if killed, err := p.wait(); killed {
			s.killed.Add(1)
		} else if err != nil {
			return fmt.Errorf("a worker failed: %w", err)
		}
	}
	return nil
}

func (s *stage) note(n news) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.told = append(s.told, n)
}
