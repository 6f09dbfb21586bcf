package tested

import (
	"net/http"
	"testing"

	"github.com/bluesky-social/indigo/xrpc"
)

func TestPost(t *testing.T) {
	post(http.DefaultClient)
	_ = &xrpc.Client{}
}
