// Package demo is the small shop that "serve --demo" answers for: a mock PDS with
// a few customers, and a directory that lasts as long as the run.
package demo

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/mockpds"
)

// houseRules has one rule of each verdict.
const houseRules = `
[[rule]]
name = "money back"
words = ["refund", "money back"]
then = "ask"

[[rule]]
name = "our shop only"
links-except = ["teashop.test"]
then = "refuse"
advice = "link only to teashop.test"

[[rule]]
name = "thanks"
kinds = ["reply"]
words = ["thank you", "thanks"]
shorter-than = 40
unless = { has = ["link", "image"] }
then = "send"

[[rule]]
name = "opening times"
kinds = ["post"]
words = ["open", "closed"]
then = "delay"
after = "2h"
`

// A Demo is a running mock, and what is on it.
type Demo struct {
	PDS  *mockpds.Server
	Shop *mockpds.Account

	// Dir holds the policy, the ledger and the sessions. Close removes it.
	Dir string
	// Policy is a file with the recommended policy and houseRules. A write that meets
	// none of those waits for the owner.
	Policy string

	// Questions are posts by customers that the shop has yet to answer.
	Questions []mockpds.Record
	// BotReply is a reply to the shop by an account that labels itself a bot.
	BotReply mockpds.Record
	// Convo is a conversation in which a customer had the last word.
	Convo string

	behind atomic.Int64 // how far the mock's clock is set back
}

// Start starts a demo on loopback. The caller closes it.
func Start() (*Demo, error) {
	d := new(Demo)
	pds, err := mockpds.Listen("", mockpds.WithClock(func() time.Time { return time.Now().Add(-time.Duration(d.behind.Load())) }))
	if err != nil {
		return nil, err
	}
	d.PDS = pds
	if d.Dir, err = os.MkdirTemp("", "bskyguard-demo-"); err == nil {
		d.Policy = filepath.Join(d.Dir, "bskyguard.toml")
		err = os.WriteFile(d.Policy, []byte(policy.Recommended+houseRules), 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	d.seed()
	return d, nil
}

// Close stops the mock, and removes Dir.
func (d *Demo) Close() error {
	d.PDS.Close()
	return os.RemoveAll(d.Dir)
}

// message has a customer write to the shop some time ago, and returns the conversation.
func (d *Demo) message(ago time.Duration, from *mockpds.Account, text string) string {
	d.behind.Store(int64(ago))
	defer d.behind.Store(0)
	return from.Message(d.Shop, text).ConvoID
}

func (d *Demo) seed() {
	shop := d.PDS.Account("teashop.test")
	walker, baker, student := d.PDS.Account("hillwalker.test"), d.PDS.Account("sundaybaker.test"), d.PDS.Account("nightowl.test")
	bot := d.PDS.Account("dealfinder.test")
	bot.LabelBot()

	harvest := shop.Post("The spring sencha is in. Forty tins, and when they are gone they are gone.")
	hours := shop.Post("From this week we open at eight on Saturdays.")
	answered := shop.Reply(baker.Reply(hours, "Is the side door step-free?"), "It is, and there is a bell if it is shut.")
	d.Questions = []mockpds.Record{
		walker.Reply(harvest, "How hot should the water be? My last tin came out bitter."),
		baker.Reply(answered, "Thank you! Could I also order ahead and collect at eight?"),
		student.Post("@teashop.test do you have anything without caffeine that is not mint?"),
	}
	d.BotReply = bot.Reply(harvest, "Great post! Follow us for the best deals on tea.")

	walker.Message(shop, "Hello, I ordered two tins last Monday.")
	shop.Message(walker, "Thank you. They left us on Tuesday.")
	d.Shop, d.Convo = shop, walker.Message(shop, "Only one was in the box. What should I do?").ConvoID
}
