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

	// Question is the URI of a customer's post that the shop has yet to answer.
	Question string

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

// seed leaves a question, a bot's reply and a conversation for an agent to answer.
func (d *Demo) seed() {
	// The shop's posts are from before the ledger begins, or they would be listed as written outside.
	d.behind.Store(int64(15 * day))
	d.Shop = d.PDS.Account("teashop.test")
	d.Shop.LabelBot()
	harvest := d.Shop.Post("The spring sencha is in. Forty tins, and when they are gone they are gone.")
	d.behind.Store(0)

	walker, bot := d.PDS.Account("hillwalker.test"), d.PDS.Account("dealfinder.test")
	d.Question = walker.Reply(harvest, "How hot should the water be? My last tin came out bitter.").URI
	walker.Message(d.Shop, "I ordered two tins, and only one was in the box. What should I do?")
	bot.LabelBot()
	bot.Reply(harvest, "Great post! Follow us for the best deals on tea.")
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
