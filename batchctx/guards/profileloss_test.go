package guards_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestAProfileLosesOnlyWhatItIsToldTo(t *testing.T) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		account, err := testbed.SignUp(t.Context(), hosts.Home, "profile")
		require.NoError(t, err)
		client := guardedxrpc.New(account.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
		put := func(profile object) (ledgerfile.Receipt, error) {
			return client.Send(t.Context(), batchctx.Put(profiles, "self", profile))
		}
		_, err = put(object{"displayName": "The Bakery", "description": "Rye.", "pronouns": "it"})
		require.NoError(t, err)

		_, err = put(object{"description": "Rye and spelt."})
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		assert.ErrorContains(t, err, "would drop the profile's displayName;")

		receipt, err := put(object{"displayName": nil, "description": "", "avatar": ""})
		require.NoError(t, err)
		stored, err := account.Records(t.Context(), profiles)
		require.NoError(t, err)
		require.Len(t, stored, 1)
		value, err := json.Marshal(stored[0].Value)
		require.NoError(t, err)
		assert.JSONEq(t, `{"$type": "app.bsky.actor.profile", "description": ""}`, string(value))
		assert.Equal(t, stored[0].CID, receipt.Items[0].CID)
	})
}

func TestLosingTheBotLabelIsASlip(t *testing.T) {
	w := newWorld(t)
	w.agent.LabelBot()
	_, err := w.client.Send(t.Context(), batchctx.Put(profiles, "self", object{"description": "Rye."}))
	require.NoError(t, err)
	assert.Equal(t, 1, w.coverage("slip").Flagged)
}
