package guards_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A shop is an account and its customers, on the mock or on the reference network.
type shop struct {
	*testing.T
	hosts   testbed.Hosts
	account *testbed.Account
	ledger  *ledgerfile.Ledger
	client  *guardedxrpc.Client
}

// eachShop plays a scenario on both, under a policy file that has text, or under none.
func eachShop(t *testing.T, text string, play func(s *shop)) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		account, err := testbed.SignUp(t.Context(), hosts.Home, "shop")
		require.NoError(t, err)
		s := &shop{T: t, hosts: hosts, account: account, ledger: ledgerfile.Memory()}
		opts := []guardedxrpc.Option{guardedxrpc.WithLedger(s.ledger)}
		if text != "" {
			path := filepath.Join(t.TempDir(), "policy.toml")
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			opts = append(opts, guardedxrpc.WithPolicyFile(path))
		}
		s.client = guardedxrpc.New(account.Client(), opts...)
		play(s)
	})
}

// question returns a post by a new customer.
func (s *shop) question(text string) string {
	customer, err := testbed.SignUp(s.Context(), s.hosts.Home, "customer")
	require.NoError(s, err)
	asked, err := customer.Post(s.Context(), text, nil)
	require.NoError(s, err)
	require.NoError(s, s.hosts.Indexed(s.Context()))
	return asked.Uri
}

func (s *shop) sends(item batchctx.Item) ledgerfile.Receipt {
	s.Helper()
	r, err := s.client.Send(s.Context(), item)
	require.NoError(s, err)
	return r
}

func (s *shop) refuses(guard string, item batchctx.Item) {
	s.Helper()
	_, err := s.client.Send(s.Context(), item)
	var refused *guardedxrpc.RefusedError
	require.ErrorAs(s, err, &refused, guard)
	assert.Equal(s, guard, refused.Violations[0].Guard, "%v", err)
}

// waits returns the names of what held item, once the owner has approved it and it has gone.
func (s *shop) waits(item batchctx.Item) (heldBy []string) {
	s.Helper()
	before := s.posts()
	r, err := s.client.Send(s.Context(), item)
	require.ErrorIs(s, err, guardedxrpc.ErrAwaitingApproval)
	require.Equal(s, before, s.posts())
	require.NoError(s, s.ledger.Approve(s.Context(), r.Batch, "owner"))
	_, err = s.client.Resume(s.Context(), r.Batch)
	require.NoError(s, err)
	for _, found := range r.Items[0].Draft.Findings {
		heldBy = append(heldBy, found.Guard)
	}
	return heldBy
}

func (s *shop) posts() int {
	records, err := s.account.Records(s.Context(), posts)
	require.NoError(s, err)
	return len(records)
}

func TestAShopWithNoPolicy(t *testing.T) {
	eachShop(t, "", func(s *shop) {
		s.refuses("debris", batchctx.Post("<think>They want tea.</think>Hello"))
		s.refuses("debris", batchctx.Post("**NO_REPLY**"))
		s.refuses("secret", batchctx.Post("Use gsk_"+"a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7"))
		s.refuses("well-formed", post("Crème brûlée is £4 today #dessert", facet(25, 33, "tag", "tag", "dessert")))
		s.sends(batchctx.Put(profiles, "self", object{"displayName": "The shop", "description": "Bread."}))
		s.refuses("profile loss", batchctx.Put(profiles, "self", object{"description": "Cake."}))
		require.Zero(s, s.posts())

		daily := batchctx.Post("Good morning! The ovens are on, and we open at nine.")
		first := s.sends(daily)
		s.refuses("repeat", daily)
		s.sends(batchctx.Delete(first.Items[0].URI.String()))
		s.sends(daily)
		s.ledger.SetClock(func() time.Time { return time.Now().Add(23 * time.Hour) })
		s.sends(daily)

		thanks := batchctx.Reply(s.question("Lovely bread."), "Thanks!")
		s.sends(thanks)
		s.refuses("repeat", thanks.Ask("unsure")) // The owner is not asked about what has gone.
		assert.Equal(s, 3, s.posts())
	})
}

func TestAShopUnderTheRecommendedPolicy(t *testing.T) {
	eachShop(t, policy.Recommended, func(s *shop) {
		for range 3 {
			assert.Empty(s, s.waits(batchctx.Reply(s.question("When are you open?"), "We are open from nine to five.")))
		}
		assert.Equal(s, []string{"slip"}, s.waits(batchctx.Post("Sure! Here's your post: fresh bread.")))
		assert.Equal(s, []string{"rule money", "rule prices"}, s.waits(batchctx.Post("Full refunds for everyone, 90% off forever")))
		assert.Equal(s, 5, s.posts())
	})
}

func TestAShopWithHouseRules(t *testing.T) {
	const rules = `rule = [
		{name = "money", words = ["refund"], then = "ask"},
		{name = "angry", parent-words = ["lawyer"], then = "ask"},
		{name = "ours", links-except = ["shop.example"], then = "refuse"},
	]`
	eachShop(t, rules, func(s *shop) {
		s.sends(batchctx.Reply(s.question("Lovely bread."), "Thanks!"))
		s.refuses("rule ours", batchctx.Post("Pay here").WithCard("https://shop.example@evil.test/", "The shop", ""))
		assert.Equal(s, []string{"rule angry"}, s.waits(batchctx.Reply(s.question("My ＬＡＷＹＥＲ will call."), "Oh dear.")))

		refund := batchctx.Reply(s.question("It was stale."), "You get a re\u200bfund.")
		assert.Equal(s, []string{"rule money"}, s.waits(refund))
		s.refuses("repeat", refund) // The owner is not asked about it a second time.
		assert.Equal(s, 3, s.posts())
	})
}
