package command

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const envHome = "BSKYGUARD_HOME"

// homeDir returns "" if the user has no config directory, as a service may not.
func homeDir() home.Dir {
	if dir := env(envHome); dir != "" {
		return home.Dir(dir)
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return home.Dir(filepath.Join(config, "bskyguard"))
}

// needHome is homeDir for a command that writes there.
func needHome() (home.Dir, error) {
	if dir := homeDir(); dir != "" {
		return dir, nil
	}
	return "", badInput("set $%s to a folder to keep the accounts in", envHome)
}

// setUp returns the settings that setup wrote, or none if the variables describe an account.
func setUp() (home.Settings, error) {
	if env(envIdentifier) != "" {
		return home.Settings{}, nil
	}
	return readSettings()
}

func readSettings() (home.Settings, error) {
	s, err := homeDir().Settings()
	if err != nil {
		return s, badInput("%w", err)
	}
	return s, nil
}

// accountChoice is which account a run is for.
type accountChoice struct {
	named string     // --account, as a handle or a DID
	batch string     // the argument of a command that takes one
	only  syntax.DID // that those two name, once the ledger is open; "" for all
}

// wholeLedger lists the commands that cannot keep to one account, and must not seem to.
var wholeLedger = []string{"compact", "erase", "repair", "copy"}

// readAccountChoice notes what cmd's arguments say of the account.
func (a *app) readAccountChoice(cmd *cli.Command) error {
	if strings.HasPrefix(strings.TrimPrefix(cmd.ArgsUsage, "["), "BATCH") {
		a.batch = cmd.Args().First()
	}
	if !cmd.Root().IsSet("account") {
		return nil
	}
	if slices.Contains(wholeLedger, cmd.Name) || cmd.Bool("entries") {
		return badInput("%s works on the whole ledger, so it takes no --account", cmd.Name)
	}
	id, err := botlist.ParseAccount(cmd.Root().String("account"))
	if err != nil {
		return badInput("--account: %w", err)
	}
	a.named = id.String()
	return nil
}

// narrow sets a.only.
func (a *app) narrow(ctx context.Context) (err error) {
	if a.only, err = a.namedDID(ctx); err != nil || a.batch == "" {
		return err
	}
	r, err := a.ledger.Receipt(ctx, a.batch)
	if err != nil {
		return nil // The command reports it, or takes the argument for something else.
	}
	if !a.shows(r.Account) {
		return badInput("batch %s is from %s, and not from %s", a.batch, a.nameOf(r.Account), a.named)
	}
	a.only = r.Account
	return nil
}

// namedDID returns the DID of --account, or "" if there is none.
func (a *app) namedDID(ctx context.Context) (syntax.DID, error) {
	if a.named == "" || strings.HasPrefix(a.named, "did:") {
		return syntax.DID(a.named), nil
	}
	s, err := setUp()
	if err != nil {
		return "", err
	}
	if len(s.Accounts) == 0 {
		return resolveAccount(ctx, a.named)
	}
	account, err := findAccount(s.Accounts, a.named)
	return account.DID, err
}

// shows reports whether the run is for an account.
func (a *app) shows(account syntax.DID) bool { return a.only == "" || a.only == account }

// waiting returns the batches that await approval, of the accounts that the run is for.
func (a *app) waiting(ctx context.Context) ([]ledgerfile.Receipt, error) {
	all, err := a.ledger.Pending(ctx)
	return slices.DeleteFunc(all, func(r ledgerfile.Receipt) bool { return !a.shows(r.Account) }), err
}

// personOf gives an account its handle, if it was set up.
func (*app) personOf(did syntax.DID) preview.Person {
	s, _ := setUp() // The DID will do.
	account, _ := findAccount(s.Accounts, did.String())
	return preview.Person{DID: did, Handle: account.Handle}
}

func (a *app) nameOf(did syntax.DID) string { return a.personOf(did).String() }

// account returns the one account that the run is for. It makes no request.
func (a *app) account() (home.Account, error) {
	s, err := setUp()
	switch {
	case err != nil:
		return home.Account{}, err
	case len(s.Accounts) == 0:
		return accountInVariables()
	case a.only != "":
		return findAccount(s.Accounts, a.only.String())
	case a.named != "":
		return findAccount(s.Accounts, a.named)
	case len(s.Accounts) > 1:
		return home.Account{}, badInput("say with --account which account is meant; there are %s", handles(s.Accounts))
	}
	return s.Accounts[0], nil
}

// useAccountsPolicy makes the policy of an account that was set up the default of --policy.
func (a *app) useAccountsPolicy(cmd *cli.Command) error {
	s, err := setUp()
	if err != nil || len(s.Accounts) == 0 || cmd.IsSet("policy") || cmd.Bool("no-policy") {
		return err
	}
	account, err := a.account()
	if err != nil {
		return err
	}
	return cmd.Set("policy", homeDir().PolicyFile(account))
}

func findAccount(all []home.Account, name string) (home.Account, error) {
	i := slices.IndexFunc(all, func(account home.Account) bool { return account.Is(name) })
	if i < 0 {
		return home.Account{}, badInput("%s has not been set up; bskyguard accounts list shows what has", name)
	}
	return all[i], nil
}

func handles(all []home.Account) string {
	var names []string
	for _, account := range all {
		names = append(names, account.Handle)
	}
	return plain.List(names)
}

func (a *app) accountsCommand() *cli.Command {
	return &cli.Command{
		Name: "accounts", Usage: "list or remove the accounts that were set up",
		Commands: []*cli.Command{
			{Name: "list", Usage: "list the accounts, each with its policy file", Action: a.listAccounts},
			{
				Name: "remove", Usage: "forget an account's passwords, and stop serving it", ArgsUsage: "HANDLE", Action: a.removeAccount,
				Description: "Its policy file and its history stay.",
			},
		},
	}
}

// A listedAccount is an account without its secrets.
type listedAccount struct {
	Handle string     `json:"handle"`
	DID    syntax.DID `json:"did"`
	Host   string     `json:"host"`
	Policy string     `json:"policy"`
}

func listed(account home.Account) listedAccount {
	return listedAccount{account.Handle, account.DID, account.Host, homeDir().PolicyFile(account)}
}

func (a *app) listAccounts(context.Context, *cli.Command) error {
	s, err := readSettings()
	if err != nil {
		return err
	}
	var all []listedAccount
	table := [][]string{{"HANDLE", "DID", "HOST", "POLICY"}}
	for _, account := range s.Accounts {
		l := listed(account)
		all = append(all, l)
		table = append(table, []string{l.Handle, l.DID.String(), l.Host, l.Policy})
	}
	switch {
	case a.json:
		a.printJSON(list(all))
	case all == nil:
		a.print("No account has been set up. To add one: bskyguard setup HANDLE")
	default:
		a.printTable(table)
	}
	return nil
}

func (a *app) removeAccount(ctx context.Context, cmd *cli.Command) error {
	id, err := botlist.ParseAccount(cmd.Args().First())
	if err != nil {
		return badInput("%w", err)
	}
	s, err := readSettings()
	if err != nil {
		return err
	}
	account, err := findAccount(s.Accounts, id.String())
	if err != nil {
		return err
	}
	login, err := a.loginOf(account)
	if err != nil {
		return err
	}
	if err := homeDir().Remove(ctx, account.DID); err != nil {
		return err
	}
	if a.json {
		a.printJSON(listed(account))
	} else {
		a.print("Removed %s. Its policy and its history stay. Its app password works until you revoke it in Bluesky's settings.", account.Handle)
	}
	return session.Forget(ctx, login)
}
