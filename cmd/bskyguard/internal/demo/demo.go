// Package demo is the small shop that "serve --demo" answers for: a mock PDS with
// a few customers, and a directory that lasts as long as the run.
package demo

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/mockpds"
)

// houseRules has a rule for each verdict but "ask", which the recommended policy has.
const houseRules = `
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
	// The shop's posts are from before the ledger begins, or they would be listed as written outside.
	d.behind.Store(int64(15 * day))
	shop := d.PDS.Account("teashop.test")
	walker, baker, student := d.PDS.Account("hillwalker.test"), d.PDS.Account("sundaybaker.test"), d.PDS.Account("nightowl.test")
	bot := d.PDS.Account("dealfinder.test")
	bot.LabelBot()

	shop.LabelBot()
	harvest := shop.Post("The spring sencha is in. Forty tins, and when they are gone they are gone.")
	hours := shop.Post("From this week we open at eight on Saturdays.")
	answered := shop.Reply(baker.Reply(hours, "Is the side door step-free?"), "It is, and there is a bell if it is shut.")
	d.behind.Store(0)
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

// cups draws the demo's one picture, so that no photograph need be shipped.
func cups() []byte {
	const width, height, rim, shelf, radius = 960, 540, 250, 380, 115
	wall, wood := color.RGBA{0xe8, 0xdf, 0xcf, 0xff}, color.RGBA{0x9c, 0x77, 0x55, 0xff}
	glazes := []color.RGBA{{0x4f, 0x85, 0x70, 0xff}, {0xfb, 0xf6, 0xea, 0xff}, {0xb9, 0x5f, 0x3f, 0xff}}
	picture := image.NewPaletted(image.Rect(0, 0, width, height), color.Palette{wall, wood, glazes[0], glazes[1], glazes[2]})
	for y := range height {
		for x := range width {
			cup := x / (width / len(glazes))
			across, down := math.Abs(float64(x-200-280*cup)), float64(y-rim)
			bowl, foot := down >= 0 && math.Hypot(across, down) < radius, down >= 0 && across < radius/3
			switch {
			case y >= shelf && y < shelf+30:
				picture.SetColorIndex(x, y, 1)
			case y < shelf && (bowl || foot):
				picture.SetColorIndex(x, y, uint8(2+cup))
			}
		}
	}
	var file bytes.Buffer
	_ = png.Encode(&file, picture) // A buffer takes every write.
	return file.Bytes()
}
