package command

import (
	"context"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/mockpds"
)

func (a *app) mockCommand() *cli.Command {
	return &cli.Command{
		Name: "mockpds", Usage: "serve a mock PDS until interrupted; its URL is the first line printed", Action: a.mock,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "addr", Value: "127.0.0.1:0", Usage: "listen on `HOST:PORT`; port 0 picks a free one"},
			&cli.StringSliceFlag{Name: "account", Usage: "seed an account with `HANDLE`"},
			&cli.StringSliceFlag{Name: "bot", Usage: "seed an account with `HANDLE` that labels itself a bot"},
			&cli.StringSliceFlag{Name: "post", Usage: "seed a post, and its author if need be, as `HANDLE=TEXT`"},
			&cli.BoolFlag{Name: "rate-limits", Usage: "turn on the reference PDS's rate limits"},
		},
	}
}

type seededAccount struct {
	Handle   string     `json:"handle"`
	DID      syntax.DID `json:"did"`
	Password string     `json:"password"`
	// AppPassword is for setup, which takes no main password.
	AppPassword string `json:"appPassword"`
}

type seededPost struct {
	URI  string `json:"uri"`
	CID  string `json:"cid"`
	Text string `json:"text"`
}

type seeded struct {
	URL      string          `json:"url"`
	Accounts []seededAccount `json:"accounts"`
	Posts    []seededPost    `json:"posts"`
}

func (a *app) mock(ctx context.Context, cmd *cli.Command) error {
	addr, err := listenAddress("addr", cmd.String("addr"))
	if err != nil {
		return err
	}
	var opts []mockpds.Option
	if cmd.Bool("rate-limits") {
		opts = append(opts, mockpds.WithRateLimits())
	}
	pds, err := mockpds.Listen(addr, opts...)
	if err != nil {
		return err
	}
	defer pds.Close()
	s, err := seed(pds, cmd)
	if err != nil {
		return err
	}
	a.printResult(s, "%s", s.URL)
	for _, account := range s.Accounts {
		a.print("account %s %s password %s", account.Handle, account.DID, account.Password)
		a.print("app-password %s %s", account.Handle, account.AppPassword)
	}
	for _, post := range s.Posts {
		a.print("post %s %s", post.URI, post.Text)
	}
	<-ctx.Done()
	return nil
}

func seed(pds *mockpds.Server, cmd *cli.Command) (seeded, error) {
	s := seeded{URL: pds.URL(), Accounts: []seededAccount{}, Posts: []seededPost{}}
	posts, err := pairs(cmd, "post", "HANDLE=TEXT")
	if err != nil {
		return s, err
	}
	handles := slices.Concat(cmd.StringSlice("account"), cmd.StringSlice("bot"))
	for _, post := range posts {
		handles = append(handles, post[0])
	}
	accounts := map[string]*mockpds.Account{} // by the handle as it was typed
	for _, typed := range handles {
		handle, err := syntax.ParseHandle(strings.TrimPrefix(typed, "@"))
		if err != nil {
			return s, badInput("%q is not a handle, such as agent.test", typed)
		}
		account := pds.Account(handle.String())
		accounts[typed] = account
		if !slices.ContainsFunc(s.Accounts, func(listed seededAccount) bool { return listed.DID == account.DID }) {
			appPassword := account.PasswordWithScopes("transition:generic", "transition:chat.bsky")
			s.Accounts = append(s.Accounts, seededAccount{account.Handle, account.DID, account.Password, appPassword})
		}
	}
	for _, typed := range cmd.StringSlice("bot") {
		accounts[typed].LabelBot()
	}
	for _, post := range posts {
		r := accounts[post[0]].Post(post[1])
		s.Posts = append(s.Posts, seededPost{r.URI, r.CID, post[1]})
	}
	return s, nil
}
