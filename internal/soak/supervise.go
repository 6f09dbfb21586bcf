package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
)

// killWindow is the longest that a doomed process lives, some jobs' worth.
const killWindow = 50 * time.Millisecond

// run has every job done.
func (s *stage) run(ctx context.Context) error {
	queue := make(chan job, len(s.jobs))
	for _, j := range s.jobs {
		queue <- j
	}
	close(queue)
	g, running := errgroup.WithContext(ctx)
	for n := range s.processes {
		g.Go(func() error { return s.supervise(running, rand.New(rand.NewPCG(s.seed, uint64(2+n))), queue) })
	}
	err := g.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// supervise keeps one process at work, and hands the job of one that it killed
// to the next.
func (s *stage) supervise(ctx context.Context, rng *rand.Rand, queue <-chan job) error {
	j, more := <-queue
	for more {
		p, err := startProcess(ctx, s.brief)
		if err != nil {
			return err
		}
		for more {
			if rng.Float64() < s.kills {
				p.killAfter(time.Duration(rng.Int64N(int64(killWindow))))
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
