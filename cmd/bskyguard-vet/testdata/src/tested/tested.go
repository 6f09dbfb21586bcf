package tested

import (
	"net/http"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func post(hc *http.Client) { hc.Post("/xrpc/com.atproto.repo.createRecord", "", nil) }

func run() { post(&http.Client{Transport: guardedxrpc.NewTransport(nil)}) }
