package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"
	"github.com/yeqown/go-qrcode/v2"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/page"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/plain"
	policies "github.com/bskyguard/bskyguard/internal/policy"
)

const (
	firstReviewer    = "owner"
	maxNameLength    = 64
	appPasswordsPage = "https://bsky.app/settings/app-passwords"

	// forPlainBots goes first in a policy, ahead of any table.
	forPlainBots = `waiting = "accept"     # the agent knows nothing of approval, so a draft that waits is answered as if it were stored` + "\n\n"
)

func (a *app) setupCommands() []*cli.Command {
	const urlUsage = "the `URL` at which a phone reaches the page; it is kept for serve and for later links"
	return []*cli.Command{
		{
			Name: "setup", Usage: "add an account for serve to guard, or renew its app password", ArgsUsage: "HANDLE", Action: a.setup,
			Description: "It reads the app password from the terminal, or from $" + envPassword + ", and writes to $" + envHome + ".\n" +
				"A second run keeps the policy and the agent's password.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "host", DefaultText: "the account's own server", Usage: "log in at `URL`", Validator: notBlank},
				&cli.StringFlag{Name: "policy", Usage: "copy in the policy in `FILE`, and ask nothing", Validator: notBlank},
				a.ownerURLFlag(urlUsage),
			},
		},
		{Name: "accounts", Usage: "list or remove the accounts that were set up", Commands: []*cli.Command{
			{Name: "list", Usage: "list the accounts, each with its policy file", Action: a.listAccounts},
			{Name: "remove", Usage: "forget an account's passwords, and stop serving it", ArgsUsage: "HANDLE", Action: a.removeAccount,
				Description: "Its policy file and its history stay."},
		}},
		{Name: "reviewers", Usage: "say who may use the owner's page", Commands: []*cli.Command{
			{Name: "add", Usage: "print a link that signs a reviewer in; it works once, for a day", ArgsUsage: "NAME", Action: a.addReviewer,
				Description: "Run it again for the same person's next device.", Flags: []cli.Flag{a.ownerURLFlag(urlUsage)}},
			{Name: "list", Usage: "list the reviewers", Action: a.listReviewers},
			{Name: "remove", Usage: "end a reviewer's visits and links at once", ArgsUsage: "NAME", Action: a.removeReviewer},
		}},
	}
}

// setupResult is what setup prints under --json.
type setupResult struct {
	DID           syntax.DID `json:"did"`
	AgentPassword string     `json:"agentPassword,omitempty"` // only when it is new
	Policy        string     `json:"policy"`
	SignIn        string     `json:"signIn"`
}

// setup writes nothing until it has every answer, and the login has worked.
func (a *app) setup(ctx context.Context, cmd *cli.Command) error {
	dir := a.env.home()
	if dir == "" {
		return home.ErrNoDir
	}
	settings, err := dir.Settings()
	if err := cmp.Or(err, a.settingsErr); err != nil {
		return err
	}
	if _, err := policies.OpenLive(cmd.String("policy")); err != nil {
		return badInput("%w", err)
	}
	account, err := a.tryAccount(ctx, cmd, settings)
	if err != nil {
		return err
	}
	account.Policy = dir.PolicyFile(settings, account)
	policy, err := a.policyText(ctx, cmp.Or(cmd.String("policy"), account.Policy))
	if err != nil {
		return err
	}

	// So pause and audit work from now on, and not only once something was served or sent.
	if err := a.open(ctx, mayCreate); err != nil {
		return err
	}
	if err := a.ledger.Begin(ctx, account.DID); err != nil {
		a.warn("%v", err) // A full disk must not keep the owner from renewing a password.
	}
	backup, err := home.ReplacePolicy(account.Policy, policy)
	if err != nil {
		return err
	}
	if backup != "" {
		a.warn("the policy that this replaces is kept as %s", backup)
	}
	link, err := a.invite(ctx, firstReviewer)
	if err != nil {
		return err
	}
	// Nothing that can fail comes after this, or the agent's password could go unprinted.
	agentPassword, err := dir.Add(ctx, account)
	if err != nil {
		return err
	}
	if a.env[envIdentifier] != "" {
		a.warn("$%s is set, and the commands use that account alone until you unset it", envIdentifier)
	}
	a.printJSON(setupResult{account.DID, agentPassword, account.Policy, link})
	a.printLines("", fmt.Sprintf("\n%s is set up. Its policy is %s.\nTo start: bskyguard serve\n", account, account.Policy))
	if agentPassword == "" {
		a.printLines("", "Its agent goes on with the password that it has.\n")
	} else {
		a.printLines("", fmt.Sprintf(agentHelp, "http://"+defaultAddr, account.Handle, agentPassword, gateway.MCPPath))
	}
	return a.printLink(firstReviewer, link)
}

const agentHelp = `Give the agent these, and revoke any app password that it had. This password is not shown again.

  Service     %[1]s
  Identifier  %[2]s
  Password    %[3]s

For an MCP client:

  {"mcpServers": {%[2]q: {"type": "http", "url": "%[1]s%[4]s", "headers": {"Authorization": "Bearer %[3]s"}}}}
`

// policyText returns the policy in a file or, if there is none, the recommended one.
func (a *app) policyText(ctx context.Context, path string) ([]byte, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		if _, err := policies.ReadFile(path); err != nil {
			return nil, badInput("%w", err)
		}
		return os.ReadFile(path)
	}
	if a.json {
		return []byte(policies.Recommended), nil
	}
	a.print("Drafts will wait for your approval. A model with the MCP tools understands that; an ordinary bot takes it for an error.")
	for {
		answer, err := a.ask(ctx, "Does your agent know of approval? [Y/n]")
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		switch strings.ToLower(answer) {
		case "", "y", "yes":
			return []byte(policies.Recommended), nil
		case "n", "no":
			return []byte(forPlainBots + policies.Recommended), nil
		}
	}
}

// tryAccount finds the account, and returns it once its app password has worked.
func (a *app) tryAccount(ctx context.Context, cmd *cli.Command, settings home.Settings) (account home.Account, err error) {
	id, err := plain.ParseAccount(cmd.Args().First())
	if err != nil {
		return account, badInput("%w", err)
	}
	earlier, _ := settings.Find(id.String()) // It is empty at a first run.
	if account.DID, account.Host, err = a.findServer(ctx, id, cmp.Or(cmd.String("host"), earlier.Host, a.env[envHost])); err != nil {
		return account, err
	}
	account.AppPassword = a.env[envPassword]
	if account.AppPassword == "" && !a.json && !cmd.IsSet("policy") {
		a.print("Make an app password for bskyguard at %s.", appPasswordsPage)
		account.AppPassword, err = a.askSecret(ctx, fmt.Sprintf("App password of %s on %s:", id, account.Host))
		if err != nil && !errors.Is(err, io.EOF) {
			return account, err
		}
	}
	if account.AppPassword == "" {
		return account, badInput("set $%s to an app password; make one at %s", envPassword, appPasswordsPage)
	}
	s, err := session.Try(ctx, a.loginOf(account))
	if errors.Is(err, session.ErrMainPassword) || errors.Is(err, session.ErrWrongPassword) {
		return account, badInput("%w, so nothing was set up. Make an app password for %s at %s", err, id, appPasswordsPage)
	}
	if err != nil {
		return account, transient(err)
	}
	handle, err := syntax.ParseHandle(s.Handle) // It names a file.
	if err != nil || s.DID != account.DID {
		return account, fmt.Errorf("%s did not log in to the account %s", account.Host, account.DID)
	}
	account.Handle, account.PDS = handle.Normalize().String(), s.PDS
	return account, nil
}

// findServer returns an account's DID, and where to log in to it. If host is not "", it
// asks no other server.
func (a *app) findServer(ctx context.Context, id syntax.AtIdentifier, host string) (did syntax.DID, server string, err error) {
	if host != "" {
		if server, err = serverURL("the host", host, exampleHost); err != nil {
			return "", "", err
		}
		if did, err = a.resolve(ctx, id, server); did == "" && err == nil {
			return "", "", badInput("%s%s on %s", noSuchHandle, id, server)
		}
		return did, server, err
	}
	directory := &identity.BaseDirectory{PLCURL: cmp.Or(a.env[envPLC], identity.DefaultPLCURL)}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	did, server, err = session.Find(ctx, directory, id, strings.HasPrefix(a.env[envPLC], "http://"))
	if errors.Is(err, session.ErrNoAccount) {
		return "", "", badInput("%w; check the spelling, or name its server with --host", err)
	}
	if err != nil {
		return "", "", exit(exitTryAgain, "%w; try again, or name its server with --host", err)
	}
	return did, server, nil
}

// A listedAccount is an account without its secrets.
type listedAccount struct {
	Handle string     `json:"handle"`
	DID    syntax.DID `json:"did"`
	Host   string     `json:"host"`
	Policy string     `json:"policy"`
}

func listed(a home.Account) listedAccount { return listedAccount{a.Handle, a.DID, a.Host, a.Policy} }

func (a *app) listAccounts(context.Context, *cli.Command) error {
	s, err := a.env.home().Settings()
	if err != nil {
		return err
	}
	var all []listedAccount
	for _, account := range s.Accounts {
		if a.shows(account.DID) {
			all = append(all, listed(account))
		}
	}
	printList(&a.console, all, "No account has been set up. To add one: bskyguard setup HANDLE", []string{"HANDLE", "DID", "HOST", "POLICY"},
		func(l listedAccount) []string { return []string{l.Handle, l.DID.String(), l.Host, l.Policy} })
	return nil
}

func (a *app) removeAccount(ctx context.Context, cmd *cli.Command) error {
	id, err := plain.ParseAccount(cmd.Args().First())
	if err != nil {
		return badInput("%w", err)
	}
	account, err := a.env.home().Remove(ctx, id.String())
	if err != nil {
		return err
	}
	a.printResult(listed(account), "Removed %s. Its policy and its history stay. Its app password works until you revoke it in Bluesky's settings.", account)
	return session.Forget(ctx, a.loginOf(account))
}

func reviewerName(cmd *cli.Command) string {
	return strings.Join(strings.Fields(cmd.Args().First()), " ")
}

func (a *app) addReviewer(ctx context.Context, cmd *cli.Command) error {
	name := reviewerName(cmd)
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || visible(name) != name {
		return badInput("a reviewer's name has 1 to %d characters, and none that is invisible", maxNameLength)
	}
	link, err := a.invite(ctx, name)
	if err != nil {
		return err
	}
	a.printJSON(map[string]string{"signIn": link})
	return a.printLink(name, link)
}

// invite keeps --owner-url if it was given, and returns the path of a new link for a reviewer.
func (a *app) invite(ctx context.Context, name string) (link string, err error) {
	if a.ownerURL != "" {
		if err := a.env.home().SetOwnerURL(ctx, a.ownerURL); err != nil {
			return "", err
		}
	}
	token, err := a.env.home().Invite(ctx, name)
	return page.LinkPath + token, err
}

func (a *app) printLink(name, link string) error {
	settings, err := a.env.home().Settings()
	if err != nil || a.json {
		return err
	}
	address := cmp.Or(settings.OwnerURL, "http://"+defaultOwnerAddr) + link
	a.print("While bskyguard serve runs, this link signs %s in to the page. It works once, for a day:", name)
	a.printLines("", "\n  "+address+"\n")
	code, err := qrcode.NewWith(address, qrcode.WithErrorCorrectionLevel(qrcode.ErrorCorrectionLow))
	if err != nil {
		return err
	}
	if settings.OwnerURL == "" {
		defer a.printLines("", phoneHelp)
	}
	return code.Save(codePrinter{&a.console})
}

const phoneHelp = `
Only this machine can open that address. For a phone, put both on a Tailscale network and run:

  tailscale serve --bg 2591
  bskyguard reviewers add NAME --owner-url THE-ADDRESS-THAT-IT-PRINTS

"From a phone" in docs/owner.md has the details, and other ways.`

// A codePrinter draws a QR code with two rows of it in each line of text.
type codePrinter struct{ console *console }

func (codePrinter) Close() error { return nil }

func (c codePrinter) Write(m qrcode.Matrix) error {
	const margin = 4
	rows := m.Bitmap()
	isDark := func(x, y int) bool { return x >= 0 && y >= 0 && y < len(rows) && x < len(rows[y]) && rows[y][x] }
	blocks := map[[2]bool]string{{false, false}: " ", {true, false}: "▀", {false, true}: "▄", {true, true}: "█"}
	format := "%s\n"
	if isTerminal(c.console.stdout) { // A camera needs black on white, whatever the terminal's colours are.
		format = "\x1b[30;107m%s\x1b[0m\n"
	}
	for y := -margin; y < len(rows)+margin; y += 2 {
		var line strings.Builder
		for x := -margin; x < len(rows)+margin; x++ {
			line.WriteString(blocks[[2]bool{isDark(x, y), isDark(x, y+1)}])
		}
		fmt.Fprintf(c.console, format, &line)
	}
	return nil
}

func (a *app) listReviewers(context.Context, *cli.Command) error {
	all, err := a.env.home().Reviewers()
	if err != nil {
		return err
	}
	for i, r := range all {
		all[i] = home.Reviewer{Name: r.Name, Added: r.Added} // The rest is for signing in.
	}
	printList(&a.console, all, "There are no reviewers. To add one: bskyguard reviewers add NAME", []string{"NAME", "ADDED"},
		func(r home.Reviewer) []string { return []string{r.Name, r.Added.Format(time.DateOnly)} })
	return nil
}

func (a *app) removeReviewer(ctx context.Context, cmd *cli.Command) error {
	name := reviewerName(cmd)
	if err := a.env.home().RemoveReviewer(ctx, name); err != nil {
		return err
	}
	a.printResult(map[string]string{"removed": name}, "Removed %s, who is signed out everywhere.", name)
	return nil
}
