// Soak sends thousands of writes from several processes on one ledger file,
// while requests fail and the processes are killed. It then compares the ledger
// with what the PDS stores, and exits 1 if they disagree.
//
//	go run ./internal/soak
//	scripts/referencepds/run go run ./internal/soak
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
	"time"

	"github.com/bskyguard/bskyguard/internal/testbed"
)

type settings struct {
	writes, processes int
	faults, kills     float64
	seed              uint64
	reference         testbed.Hosts // zero for the mock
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
	flag.IntVar(&set.processes, "processes", 4, "processes that share the ledger")
	flag.Float64Var(&set.faults, "faults", 0.2, "share of requests that go wrong, lookups included")
	flag.Float64Var(&set.kills, "kills", 0.05, "share of jobs after whose start the process is killed")
	flag.Uint64Var(&set.seed, "seed", 1, "seed of the writes, faults and kills")
	limit := flag.Duration("limit", 30*time.Minute, "time after which the run fails")
	flag.Parse()
	if flag.NArg() > 0 || min(set.writes, set.processes) < 1 || min(set.faults, set.kills) < 0 || max(set.faults, set.kills) >= 1 {
		return errors.New("it takes only flags; -writes and -processes must be positive, and -faults and -kills from 0 to under 1")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, *limit, fmt.Errorf("not finished within %v", *limit))
	defer cancel()
	dir, err := os.MkdirTemp("", "bskyguard-soak-")
	if err != nil {
		return err
	}
	if err := soak(ctx, set, dir); err != nil {
		return fmt.Errorf("%w (the ledger is kept in %s)", err, dir)
	}
	return os.RemoveAll(dir)
}

func soak(ctx context.Context, set settings, dir string) error {
	s, err := newStage(ctx, set, dir)
	if err != nil {
		return err
	}
	defer s.close()
	start := time.Now()
	if err := s.run(ctx); err != nil {
		return err
	}
	fmt.Printf("%d writes in %d jobs, %d processes, seed %d, %v\n", set.writes, len(s.jobs), set.processes, set.seed, time.Since(start).Round(time.Second))
	fmt.Printf("%d requests, %d faults, %d kills\n", s.faults.requests.Load(), s.faults.injected.Load(), s.killed.Load())

	e, err := s.gather(ctx)
	if err != nil {
		return err
	}
	return e.audit().report(os.Stdout)
}
