// Adopt runs one agent twice, before and after the line that adds the guard.
// Each time a reader and a bot reply to it, and a gateway loses the answer to
// its first write. It runs against a mock PDS, so it needs no account.
//
//	go run ./examples/adopt
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"

	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

func before(host string) *xrpc.Client {
	//bskyguard:unguarded it shows the agent as it was, and talks only to the mock
	client := &xrpc.Client{Host: host}
	return client
}

func after(host string) *xrpc.Client {
	client := guardedxrpc.Wrap(&xrpc.Client{Host: host}, guardedxrpc.AutoSeal())
	return client
}

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	// The one line uses the default ledger, and a demo must stay out of yours.
	dir, err := os.MkdirTemp("", "bskyguard-adopt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Setenv("BSKYGUARD_LEDGER", filepath.Join(dir, "ledger.jsonl")); err != nil {
		return err
	}

	fmt.Fprintln(out, "Before:")
	if err := play(out, before); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nAfter:")
	return play(out, after)
}

func play(out io.Writer, newClient func(host string) *xrpc.Client) error {
	pds, err := mockpds.Listen("")
	if err != nil {
		return err
	}
	defer pds.Close()
	account, bot := pds.Account("agent.test"), pds.Account("bot.test")
	post := account.Post("The new release is out.")
	bot.LabelBot()
	bot.Reply(post, "Great post!")
	pds.Account("reader.test").Reply(post, "It fixed my bug.")
	pds.Inject("com.atproto.repo.createRecord", mockpds.FailAfterCommit(http.StatusBadGateway))

	a := agent{client: newClient(pds.URL()), log: out}
	if err := a.login(account.Handle, account.Password); err != nil {
		return err
	}
	if err := a.thankEveryone(); err != nil {
		return err
	}
	for _, p := range account.Posts()[1:] {
		fmt.Fprintln(out, "  the PDS holds:", p.Text())
	}
	return nil
}
