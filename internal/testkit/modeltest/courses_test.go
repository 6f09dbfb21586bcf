package modeltest_test

import (
	"net/http"
	"time"

	"pgregory.net/rapid"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/mockpds"
)

// A course is three steps that single random steps seldom take in a row: a
// write ends badly, something happens, and the agent tries again.
type course struct {
	name    string
	kinds   []batchctx.Kind // nil for any
	faults  []mockpds.Fault
	between func(other int, j job)
	resumes bool // the agent calls Resume, where it would otherwise repeat its calls
}

func (m *model) courses() []course {
	lost := []mockpds.Fault{mockpds.LoseResponse()}
	declined := []mockpds.Fault{mockpds.RateLimited(time.Hour), mockpds.Fail(http.StatusBadRequest, "InvalidRequest")}
	unclear := []mockpds.Fault{mockpds.LoseResponse(), mockpds.Drop()}
	return []course{
		{name: "settled", faults: lost, between: func(other int, _ job) { m.settle(other) }},
		{name: "deleted", kinds: []batchctx.Kind{batchctx.KindPost, batchctx.KindLike, batchctx.KindReply}, faults: lost, resumes: true,
			between: func(other int, _ job) { m.delete(other) }},
		{name: "liked twice", kinds: []batchctx.Kind{batchctx.KindLike}, faults: declined, resumes: true,
			between: func(other int, j job) { m.start(other, j.deeds) }},
		{name: "resolved", faults: unclear, between: func(int, job) { m.resolve() }},
		{name: "left for days", faults: unclear, between: func(int, job) {
			m.jump(rapid.SampledFrom([]time.Duration{30 * 24 * time.Hour, 25 * time.Hour}).Draw(m.t, "by"))
		}},
	}
}

func (m *model) play(c course, client int) {
	m.forced = &c.faults[rapid.IntRange(0, len(c.faults)-1).Draw(m.t, "fault")]
	m.start(client, []deed{m.newDeed(c.kinds...)})
	m.forced = nil
	m.check()
	j, items := m.jobs[len(m.jobs)-1], m.ledger()

	// Random faults would most often cut the course short.
	m.calm = rapid.IntRange(0, 3).Draw(m.t, "faults go on (3)") < 3
	defer func() { m.calm = false }()
	c.between(1-client, j)
	m.check()

	otherWay := rapid.IntRange(0, 3).Draw(m.t, "try again the other way (3)") == 3
	if len(items) > 0 && c.resumes != otherWay {
		m.resumeBatch(client, items[len(items)-1].batch)
	} else {
		m.byIndigo(client, j)
	}
}
