package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bluesky-social/indigo/api/chat"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// restartTimeout is how long a worker waits for a gateway that is down.
const restartTimeout = time.Minute

// byGateway makes plain indigo calls to the gateway. Such an agent has no ledger
// to consult, so after a kill on either side it sends the same bytes again.
func (w *worker) byGateway(ctx context.Context, j job, _ memory) error {
	own := w.client
	defer func() { w.client, w.remote = own, false }()
	//bskyguard:unguarded the gateway is its guard
	w.client, w.remote = &xrpc.Client{Host: "http://gateway", Auth: &w.Gateway.Auth, Client: &http.Client{Transport: toGateway{w}}}, true
	w.missed.Store(j.Again)
	return w.callIndigo(ctx, j, nil)
}

// toGateway sends a request to whichever process is the gateway, and gives that
// one's errors the names that the other routes know.
type toGateway struct{ *worker }

func (t toGateway) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	for start := time.Now(); time.Since(start) < restartTimeout; time.Sleep(10 * time.Millisecond) {
		if resp, err = t.try(req); !errors.Is(err, syscall.ECONNREFUSED) {
			break
		}
	}
	var body []byte
	if err == nil {
		defer resp.Body.Close()
		body, err = io.ReadAll(resp.Body)
	}
	if err != nil {
		t.missed.Store(true)
		return nil, err
	} else if resp.StatusCode == http.StatusOK {
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, nil
	}
	var e xrpc.XRPCError
	_ = json.Unmarshal(body, &e) // Without a name it is tried again.
	switch e.ErrStr {
	case "OutcomeUnknown":
		return nil, fmt.Errorf("%w: %w", guardedxrpc.ErrOutcomeUnknown, &e)
	case "GuardRefused":
		return nil, fmt.Errorf("%w: %w", guardedxrpc.ErrRefused, &e)
	}
	return nil, &e
}

func (t toGateway) try(req *http.Request) (*http.Response, error) {
	url, err := os.ReadFile(t.Gateway.URLFile)
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	// A kept connection could be to a dead process, and then fail as if a live one
	// had got the request.
	req.URL.Host, req.Close = strings.TrimPrefix(string(url), "http://"), true
	if req.GetBody != nil {
		if req.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	return http.DefaultTransport.RoundTrip(req)
}

// said reports whether a recent message has a text.
func (w *worker) said(ctx context.Context, c *xrpc.Client, text string) (bool, error) {
	out, err := chat.ConvoGetMessages(ctx, c, w.Convo, "", 100)
	return err == nil && slices.ContainsFunc(out.Messages, func(m *chat.ConvoGetMessages_Output_Messages_Elem) bool {
		return m.ConvoDefs_MessageView != nil && m.ConvoDefs_MessageView.Text == text
	}), err
}
