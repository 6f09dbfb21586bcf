package command

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v3"
	"github.com/yeqown/go-qrcode/v2"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/home"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/page"
)

const maxNameLength = 64

func (a *app) reviewersCommand() *cli.Command {
	return &cli.Command{
		Name: "reviewers", Usage: "say who may use the owner's page",
		Commands: []*cli.Command{
			{
				Name: "add", Usage: "print a link that signs a reviewer in; it works once, for a day", ArgsUsage: "NAME", Action: a.addReviewer,
				Description: "Run it again for the same person's next device.", Flags: []cli.Flag{keptOwnerURLFlag()},
			},
			{Name: "list", Usage: "list the reviewers", Action: a.listReviewers},
			{Name: "remove", Usage: "end a reviewer's visits and links at once", ArgsUsage: "NAME", Action: a.removeReviewer},
		},
	}
}

func keptOwnerURLFlag() cli.Flag {
	return &cli.StringFlag{Name: "owner-url", Usage: "the `URL` at which a phone reaches the page; it is kept for serve and for later links"}
}

func reviewerName(cmd *cli.Command) (string, error) {
	name := strings.Join(strings.Fields(cmd.Args().First()), " ")
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || visible(name) != name {
		return "", badInput("a reviewer's name has 1 to %d characters, and none that is invisible", maxNameLength)
	}
	return name, nil
}

func (a *app) addReviewer(ctx context.Context, cmd *cli.Command) error {
	name, err := reviewerName(cmd)
	if err != nil {
		return err
	}
	link, err := invite(ctx, cmd, name)
	if err != nil {
		return err
	}
	if a.json {
		a.printJSON(map[string]string{"signIn": link.path})
		return nil
	}
	return a.printLink(name, link)
}

// A signInLink has no base if nobody has said where a phone reaches the page.
type signInLink struct{ base, path string }

// invite keeps --owner-url if it was given, and makes a link for a reviewer.
func invite(ctx context.Context, cmd *cli.Command, name string) (link signInLink, err error) {
	dir, err := needHome()
	if err != nil {
		return link, err
	}
	if link.base, err = ownerURL(cmd); err != nil {
		return link, err
	}
	if link.base != "" {
		if err := dir.SetOwnerURL(ctx, link.base); err != nil {
			return link, err
		}
	}
	s, err := readSettings()
	if err != nil {
		return link, err
	}
	token, err := dir.Invite(ctx, name)
	return signInLink{s.OwnerURL, page.LinkPath + token}, err
}

func (a *app) printLink(name string, link signInLink) error {
	address := cmp.Or(link.base, "http://"+defaultOwnerAddr) + link.path
	a.print("While bskyguard serve runs, this link signs %s in to the page. It works once, for a day:", name)
	a.printLines("", "\n  "+address+"\n")
	code, err := qrcode.NewWith(address, qrcode.WithErrorCorrectionLevel(qrcode.ErrorCorrectionLow))
	if err != nil {
		return err
	}
	if err := code.Save(codePrinter{&a.console}); err != nil {
		return err
	}
	if link.base == "" {
		a.printLines("", `
Only this machine can open that address. For a phone, put both on a Tailscale network and run:

  tailscale serve --bg 2591
  bskyguard reviewers add NAME --owner-url THE-ADDRESS-THAT-IT-PRINTS

"From a phone" in docs/owner.md has the details, and other ways.`)
	}
	return nil
}

// A codePrinter draws a QR code with two rows of it in each line of text.
type codePrinter struct{ *console }

func (codePrinter) Close() error { return nil }

func (c codePrinter) Write(m qrcode.Matrix) error {
	const margin = 4
	rows := m.Bitmap()
	isDark := func(x, y int) bool { return x >= 0 && y >= 0 && y < len(rows) && x < len(rows[y]) && rows[y][x] }
	blocks := map[[2]bool]string{{false, false}: " ", {true, false}: "▀", {false, true}: "▄", {true, true}: "█"}
	for y := -margin; y < len(rows)+margin; y += 2 {
		var line strings.Builder
		for x := -margin; x < len(rows)+margin; x++ {
			line.WriteString(blocks[[2]bool{isDark(x, y), isDark(x, y+1)}])
		}
		text := line.String()
		if isTerminal(c.stdout) { // A camera needs black on white, whatever the terminal's colours are.
			text = "\x1b[30;107m" + text + "\x1b[0m"
		}
		_, _ = c.console.Write([]byte(text + "\n")) // The console keeps the error.
	}
	return nil
}

func (a *app) listReviewers(context.Context, *cli.Command) error {
	all, err := homeDir().Reviewers()
	if err != nil {
		return err
	}
	type listed struct {
		Name  string    `json:"name"`
		Added time.Time `json:"added"`
	}
	var out []listed
	table := [][]string{{"NAME", "ADDED"}}
	for _, r := range all {
		out = append(out, listed{r.Name, r.Added})
		table = append(table, []string{r.Name, r.Added.Format(time.DateOnly)})
	}
	switch {
	case a.json:
		a.printJSON(list(out))
	case out == nil:
		a.print("There are no reviewers. To add one: bskyguard reviewers add NAME")
	default:
		a.printTable(table)
	}
	return nil
}

func (a *app) removeReviewer(ctx context.Context, cmd *cli.Command) error {
	name, err := reviewerName(cmd)
	if err != nil {
		return err
	}
	dir, err := needHome()
	if err != nil {
		return err
	}
	switch err := dir.RemoveReviewer(ctx, name); {
	case errors.Is(err, home.ErrNoReviewer):
		return badInput("no reviewer is named %q; bskyguard reviewers list shows who is", name)
	case err != nil:
		return err
	case a.json:
		a.printJSON(map[string]string{"removed": name})
	default:
		a.print("Removed %s, who is signed out everywhere.", name)
	}
	return nil
}
