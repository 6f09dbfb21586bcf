package operation_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/operation"
)

// The reference PDS no longer stores such a record, so the CID is the one that
// its encoder, @atproto/lex-cbor, gives.
func TestALegacyBlobIsHashedAsItIsWritten(t *testing.T) {
	op, err := operation.NewRecord(operation.Op{Action: operation.Create, Collection: "com.example.album"},
		[]byte(`{"photos":[{"cid":"bafkreibme22gw2h7y2h7tg2fhqotaqjucnbc24deqo72b6mkl2egezxhvy","mimeType":"image/png"}]}`))
	require.NoError(t, err)
	cid, err := op.CID()
	require.NoError(t, err)
	require.Equal(t, "bafyreigrsnr6sf2vnzdtzezanr6dascz2vxlpfe6yk3p7dn74e767rtlya", cid)
}
