package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// deleteMark is in the text of each post that the agent deletes again.
const deleteMark = " oops "

// largeJob is how many posts and threads some jobs have, which go in one request.
const largeJob = 20

// A job is deeds that one process is asked for together.
type job struct {
	Route   int // an index into routes
	Deeds   []deed
	Meddle  bool // first resume a batch that another process may be sending
	Between interference
	Skew    time.Duration // how far the process's clock is ahead during the job
	Race    bool          // it has no deeds, and is a batch in the race for the budget
	// KillGateway, if set, is how long after the job's start the gateway is killed.
	KillGateway time.Duration
	Again       bool // a process was killed while it had the job
}

// A deed is one write, or the posts of a thread.
type deed struct {
	Kind   batchctx.Kind
	Texts  []string
	Target *atproto.RepoStrongRef // of a reply, like or repost; no two deeds share one
	RKeys  []string               // the post is asked for under each of these at once
	Twice  bool                   // a second batch holds the same like or repost, byte for byte
}

func (d deed) deleted() bool { return d.Texts != nil && strings.Contains(d.Texts[0], deleteMark) }

// names returns what tells each write of the deed from every other of the run.
func (d deed) names() []string {
	if d.Texts == nil {
		return []string{d.Target.Uri}
	}
	return d.Texts
}

func (d deed) needsTarget() bool {
	return d.Kind != batchctx.KindPost && d.Kind != batchctx.KindMessage
}

// plan returns jobs that add up to a number of writes, less their targets.
func plan(rng *rand.Rand, writes int, chat, gateway bool) (jobs []job) {
	var open []int
	for i, r := range routes() {
		if gateway || !r.remote {
			open = append(open, i)
		}
	}
	kinds := []batchctx.Kind{batchctx.KindPost, batchctx.KindPost, batchctx.KindReply, batchctx.KindReply, batchctx.KindLike, batchctx.KindRepost}
	if chat {
		kinds = append(kinds, batchctx.KindMessage)
	}
	for n := 0; n < writes; {
		j := job{
			Route: pick(rng, open...), Meddle: rng.IntN(10) == 0,
			Between: pick(rng, leaveAlone, settling, resolving), Skew: pick(rng, 0, 0, 200*time.Millisecond, -time.Minute),
		}
		size, kinds := pick(rng, 1, 1, 2, 3), kinds
		if routes()[j.Route].sendsAtOnce && writes-n > largeJob && rng.IntN(4) == 0 {
			size, kinds = largeJob, []batchctx.Kind{batchctx.KindPost, batchctx.KindReply}
		}
		for left := size; left > 0 && n < writes; left-- {
			d, length := deed{Kind: pick(rng, kinds...)}, 1
			switch d.Kind {
			case batchctx.KindPost, batchctx.KindReply:
				length = min(pick(rng, 1, 1, 1, 2, 3), writes-n)
				fallthrough
			case batchctx.KindMessage:
				for i := range length {
					d.Texts = append(d.Texts, fmt.Sprintf("a%d z%[1]d", n+i)) // No two open or close alike.
				}
			}
			switch single := d.Kind == batchctx.KindPost && length == 1; {
			case d.Texts == nil:
				d.Twice = rng.IntN(4) == 0
			case single && rng.IntN(4) == 0:
				d.Texts[0] = fmt.Sprintf("a%d%sz%[1]d", n, deleteMark)
			case single && routes()[j.Route].choosesKeys && n+2 <= writes && rng.IntN(2) == 0:
				d.RKeys, length = []string{syntax.NewTID(int64(n), 0).String(), syntax.NewTID(int64(n+1), 0).String()}, 2
			}
			j.Deeds, n = append(j.Deeds, d), n+length
		}
		jobs = append(jobs, j)
	}
	return jobs
}

func pick[E any](rng *rand.Rand, from ...E) E { return from[rng.IntN(len(from))] }
