// Soak sends thousands of writes from several processes on one ledger,
// while requests fail and the processes are killed. A quarter of the writes go
// through a gateway, which is killed too. Then bots write threads through two
// gateways, under house rules and approval. After each part it compares the ledger
// with what the PDS stores, and exits 1 if they disagree.
//
//	go run ./internal/testkit/soak
//	scripts/referencenet/run go run ./internal/testkit/soak
//	scripts/postgres go run ./internal/testkit/soak -postgres
//
// The second form writes to the reference PDS, through a proxy that makes the
// faults. The seed fixes the writes and the random draws. Which request meets
// which fault also depends on how the processes are scheduled.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

type settings struct {
	writes, processes int
	drafts            int // further writes, which wait
	faults, kills     float64
	seed              uint64
	reference         testbed.Hosts // zero for the mock
	postgres          string        // the URL of the ledger's server; "" for a file
	program           string        // the command, for the gateway; "" leaves that route out
}

func main() {
	run := command
	if os.Getenv(workerVariable) != "" {
		run = work
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func command() error {
	set := settings{writes: 10_000}
	if hosts, ok := testbed.Reference(); ok {
		set.reference, set.writes = hosts, 1_000
	}
	flag.IntVar(&set.writes, "writes", set.writes, "records and messages to send")
	flag.IntVar(&set.drafts, "drafts", 250, "further writes, by bots under house rules and approval")
	flag.IntVar(&set.processes, "processes", 4, "processes that share the ledger")
	flag.Float64Var(&set.faults, "faults", 0.2, "share of requests that go wrong, lookups included")
	flag.Float64Var(&set.kills, "kills", 0.05, "share of jobs after whose start the process is killed")
	flag.Uint64Var(&set.seed, "seed", 1, "seed of the writes, faults and kills")
	flag.StringVar(&set.program, "program", "", "the bskyguard command to run as the gateway, in place of one built from this checkout")
	rounds := flag.Int("rounds", 1, "runs to make, each with the next seed and its own account and ledger")
	together := flag.Int("together", 3, "rounds to run at a time")
	limit := flag.Duration("limit", 30*time.Minute, "time after which the run fails")
	postgres := flag.Bool("postgres", false, "keep the ledger in the database of scripts/postgres, and not in a file")
	flag.Parse()
	if flag.NArg() > 0 || min(set.writes, set.processes, *rounds, *together) < 1 || min(set.faults, set.kills) < 0 || max(set.faults, set.kills) >= 1 {
		return errors.New("it takes only flags; -writes, -processes, -rounds and -together must be positive, and -faults and -kills from 0 to under 1")
	}
	if *postgres {
		if set.postgres = os.Getenv("BSKYGUARD_TEST_POSTGRES"); set.postgres == "" {
			return errors.New("-postgres needs a database: run it under scripts/postgres")
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, *limit, fmt.Errorf("not finished within %v", *limit))
	defer cancel()
	dir, err := os.MkdirTemp("", "bskyguard-soak-")
	if err != nil {
		return err
	}
	if set.program == "" {
		if set.program, err = testbed.Build(ctx, dir); err != nil {
			return err
		}
	}
	total := newTally()
	err = runRounds(ctx, set, *rounds, *together, dir, total)
	if err = errors.Join(err, total.report(os.Stdout)); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// runRounds adds each round to total. A process that takes over a job reads the
// whole ledger to find it, so a long soak is many short rounds. Each mostly waits,
// so they overlap.
func runRounds(ctx context.Context, set settings, rounds, together int, dir string, total *tally) error {
	var g errgroup.Group
	g.SetLimit(together)
	for range rounds {
		round := set
		set.seed++
		g.Go(func() error {
			own := filepath.Join(dir, strconv.FormatUint(round.seed, 10))
			if err := soak(ctx, round, own, total); err != nil {
				fmt.Printf("seed %d: %v (its files are kept in %s)\n", round.seed, err, own)
				return errors.New("a round failed")
			}
			return os.RemoveAll(own)
		})
	}
	return g.Wait()
}

func soak(ctx context.Context, set settings, dir string, total *tally) error {
	second := filepath.Join(dir, "drafts")
	if err := os.MkdirAll(second, 0o700); err != nil {
		return err
	}
	s, err := newStage(ctx, set, dir)
	if err != nil {
		return err
	}
	defer s.close()
	start := time.Now()
	if err := s.run(ctx); err != nil {
		return err
	}
	e, err := s.gather(ctx)
	if err != nil {
		return err
	}
	v := e.audit()
	total.add(set.writes, s, v)
	if len(v.defects) > 0 {
		return errAudit
	}
	if s, v, err = soakDrafts(ctx, set, second); err != nil {
		return err
	}
	total.add(set.drafts, s, v)
	if len(v.defects) > 0 {
		return errAudit
	}
	fmt.Printf("seed %d: %d writes and %d drafts, no defect, %v\n", set.seed, set.writes, set.drafts, time.Since(start).Round(time.Second))
	return nil
}
