package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/bluesky-social/indigo/api/atproto"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A style is how an agent calls the library.
type style string

const (
	bySend     style = "Send"
	bySeal     style = "Seal" // and then an indigo call for each write
	byAutoSeal style = "AutoSeal"
)

// A job is deeds that one process is asked for together.
type job struct {
	Style  style
	Deeds  []deed
	Meddle bool // first resume a batch that another process may be sending
	Again  bool // a process was killed while it had the job
}

// A deed is one write, or the posts of a thread.
type deed struct {
	Kind   batchctx.Kind
	Texts  []string
	Target *atproto.RepoStrongRef // of a reply, like or repost; no two deeds share one
}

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
func plan(rng *rand.Rand, writes int, chat bool) (jobs []job) {
	kinds := []batchctx.Kind{batchctx.KindPost, batchctx.KindPost, batchctx.KindReply, batchctx.KindReply, batchctx.KindLike, batchctx.KindRepost}
	if chat {
		kinds = append(kinds, batchctx.KindMessage)
	}
	for n := 0; n < writes; {
		j := job{Style: pick(rng, bySend, bySeal, byAutoSeal), Meddle: rng.IntN(10) == 0}
		for left := pick(rng, 1, 1, 2, 3); left > 0 && n < writes; left-- {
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
			j.Deeds, n = append(j.Deeds, d), n+length
		}
		jobs = append(jobs, j)
	}
	return jobs
}

func pick[E any](rng *rand.Rand, from ...E) E { return from[rng.IntN(len(from))] }
