package guards_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func Example() {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")

	client := guardedxrpc.New(agent.Client(),
		guardedxrpc.WithLedger(ledgerfile.Memory()),
		guardedxrpc.WithGuard(guards.Loop{Max: 10}),
		guardedxrpc.WithGuard(guards.OncePerParent{}),
		guardedxrpc.WithoutGuard("closing", "every reply ends with a required disclosure"),
	)

	_, err := client.Send(context.Background(),
		batchctx.Reply(reader.Post("Map or slice?").URI, "Great question! A map."),
		batchctx.Reply(reader.Post("Mutex or channel?").URI, "Great question! A mutex."),
		batchctx.Reply(reader.Post("Tabs or spaces?").URI, "Great question! Tabs."),
	)
	if refused, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
		for _, v := range refused.Violations {
			fmt.Println(v)
		}
	}
	fmt.Println("stored:", len(agent.Posts()))
	// Output:
	// opening: replies 1-3 all open with "great question"; open at least one another way
	// stored: 0
}

func ExampleRepost() {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")

	aboutGo := guards.Repost{Rule: func(subject batchctx.Fetched, _ batchctx.Facts) error {
		if !strings.Contains(subject.Text, "#golang") {
			return errors.New("it is not tagged #golang")
		}
		return nil
	}}
	client := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()), guardedxrpc.WithGuard(aboutGo))

	for _, text := range []string{"Iterators at last. #golang", "Lunch."} {
		receipt, _ := client.Send(context.Background(), batchctx.Repost(reader.Post(text).URI))
		fmt.Println(receipt.Items[0].State)
	}
	// Output:
	// sent
	// refused
}
