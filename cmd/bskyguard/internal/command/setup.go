package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/bluesky-social/indigo/atproto/identity"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	policies "github.com/bskyguard/bskyguard/internal/policy"
)

const (
	firstReviewer    = "owner"
	appPasswordsPage = "https://bsky.app/settings/app-passwords"

	// forPlainBots goes first in a policy, ahead of any table.
	forPlainBots = `waiting = "accept"     # the agent knows nothing of approval, so a draft that waits is answered as if it were stored` + "\n\n"
)

func (a *app) setupCommand() *cli.Command {
	return &cli.Command{
		Name: "setup", Usage: "add an account for serve to guard, or renew its app password", ArgsUsage: "HANDLE", Action: a.setup,
		Description: "It reads the app password from the terminal, or from $" + envPassword + ", and writes to $" + envHome + ".\n" +
			"A second run keeps the policy and the agent's password.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "host", DefaultText: "the account's own server", Usage: "log in at `URL`", Validator: notBlank},
			&cli.StringFlag{Name: "policy", Usage: "copy in the policy in `FILE`, and ask nothing", Validator: notBlank},
			keptOwnerURLFlag(),
		},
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
	dir, err := needHome()
	if err != nil {
		return err
	}
	settings, err := readSettings()
	if err != nil {
		return err
	}
	if _, err := ownerURL(cmd); err != nil {
		return err
	}
	policy, err := policyToCopy(cmd)
	if err != nil {
		return err
	}
	answers := bufio.NewScanner(a.stdin)
	account, err := a.tryAccount(ctx, cmd, settings.Accounts, answers)
	if err != nil {
		return err
	}
	account.Policy = home.PolicyName(settings.Accounts, account)
	path := dir.PolicyFile(account)
	if policy == nil {
		if policy, err = a.policyFor(ctx, path, answers); err != nil {
			return err
		}
	}

	if backup, err := home.ReplacePolicy(path, policy); err != nil {
		return err
	} else if backup != "" {
		a.warn("the policy that this replaces is kept as %s", backup)
	}
	link, err := invite(ctx, cmd, firstReviewer)
	if err != nil {
		return err
	}
	// Nothing that can fail comes after this, or the agent's password could go unprinted.
	out := setupResult{DID: account.DID, Policy: path, SignIn: link.path}
	out.AgentPassword, account.Agent = password.Generate(account.DID)
	isNew, err := dir.Add(ctx, account)
	if err != nil {
		return err
	}
	if !isNew {
		out.AgentPassword = ""
	}
	if env(envIdentifier) != "" {
		a.warn("$%s is set, and the commands use that account alone until you unset it", envIdentifier)
	}
	if a.json {
		a.printJSON(out)
		return nil
	}
	a.printSetup(account, out)
	return a.printLink(firstReviewer, link)
}

// policyToCopy returns the contents of --policy, or nil.
func policyToCopy(cmd *cli.Command) ([]byte, error) {
	if !cmd.IsSet("policy") {
		return nil, nil
	}
	return readValidPolicy(cmd.String("policy"))
}

func readValidPolicy(path string) ([]byte, error) {
	if _, err := policies.ReadFile(path); err != nil {
		return nil, badInput("%w", err)
	}
	return os.ReadFile(path)
}

// policyFor returns the policy that is at path already, or else the recommended one.
func (a *app) policyFor(ctx context.Context, path string, answers *bufio.Scanner) ([]byte, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return readValidPolicy(path)
	}
	if a.json {
		return []byte(policies.Recommended), nil
	}
	a.print("Drafts will wait for your approval. A model with the MCP tools understands that; an ordinary bot takes it for an error.")
	for {
		answer, err := a.ask(ctx, answers, "Does your agent know of approval? [Y/n]")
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
func (a *app) tryAccount(ctx context.Context, cmd *cli.Command, known []home.Account, answers *bufio.Scanner) (account home.Account, err error) {
	id, err := botlist.ParseAccount(cmd.Args().First())
	if err != nil {
		return account, badInput("%w", err)
	}
	earlier, _ := findAccount(known, id.String()) // It is empty at a first run.
	if account.DID, account.Host, err = findServer(ctx, id, cmp.Or(cmd.String("host"), earlier.Host, env(envHost))); err != nil {
		return account, err
	}
	if account.AppPassword, err = a.readAppPassword(ctx, cmd, fmt.Sprintf("%s on %s", id, account.Host), answers); err != nil {
		return account, err
	}
	login, err := a.loginOf(account)
	if err != nil {
		return account, err
	}
	s, err := session.Try(ctx, login)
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
func findServer(ctx context.Context, id syntax.AtIdentifier, host string) (did syntax.DID, server string, err error) {
	if host != "" {
		if server, err = serverURL("the host", host, "https://bsky.social"); err != nil {
			return "", "", err
		}
		if did, err = resolveAt(ctx, server, id); did == "" && err == nil {
			return "", "", badInput("%s%s on %s", noSuchHandle, id, server)
		}
		return did, server, err
	}

	plc, err := serverURL("$"+envPLC, cmp.Or(env(envPLC), identity.DefaultPLCURL), identity.DefaultPLCURL)
	if err != nil {
		return "", "", err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	did, server, err = session.Find(ctx, &identity.BaseDirectory{PLCURL: plc}, id, strings.HasPrefix(plc, "http://"))
	if errors.Is(err, session.ErrNoAccount) {
		return "", "", badInput("%w; check the spelling, or name its server with --host", err)
	}
	if err != nil {
		return "", "", exit(exitTryAgain, "%w; try again, or name its server with --host", err)
	}
	return did, server, nil
}

func (a *app) readAppPassword(ctx context.Context, cmd *cli.Command, account string, answers *bufio.Scanner) (string, error) {
	if given := env(envPassword); given != "" {
		return given, nil
	}
	missing := badInput("set $%s to an app password; make one at %s", envPassword, appPasswordsPage)
	if a.json || cmd.IsSet("policy") {
		return "", missing
	}
	read := func() (string, error) {
		answers.Scan()
		return answers.Text(), answers.Err()
	}
	if f, ok := a.stdin.(*os.File); ok && isTerminal(f) {
		state, err := term.GetState(int(f.Fd()))
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(int(f.Fd()), state) }() // Ctrl-C would leave the echo off.
		read = func() (string, error) {
			typed, err := term.ReadPassword(int(f.Fd()))
			return string(typed), err
		}
	}
	a.print("Make an app password for bskyguard at %s.", appPasswordsPage)
	fmt.Fprintf(a, "App password of %s: ", visible(account))
	typed, err := interruptible(ctx, read)
	a.print("")
	if typed = strings.TrimSpace(typed); typed == "" && err == nil {
		return "", missing
	}
	return typed, err
}

func (a *app) printSetup(account home.Account, out setupResult) {
	url := "http://" + defaultAddr
	a.printLines("", fmt.Sprintf("\n%s is set up. Its policy is %s.\nTo start: bskyguard serve\n", account.Handle, out.Policy))
	if out.AgentPassword == "" {
		a.print("Its agent goes on using %s, with the password that it has.", url)
		a.print("")
		return
	}
	a.printLines("", fmt.Sprintf(`Give the agent these, and revoke any app password that it had. This password is not shown again.

  Service     %[1]s
  Identifier  %[2]s
  Password    %[3]s

For an MCP client:

  {"mcpServers": {%[2]q: {"type": "http", "url": "%[1]s%[4]s", "headers": {"Authorization": "Bearer %[3]s"}}}}
`, url, account.Handle, out.AgentPassword, gateway.MCPPath))
}
