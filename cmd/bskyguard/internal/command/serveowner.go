package command

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/notify"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/page"
)

const envNotify = "BSKYGUARD_NOTIFY"

// notifyEvery is the time between looks at the ledger for news, over all accounts.
const notifyEvery = 100 * time.Millisecond

// ownerSettings are the part of serve's settings that is for the owner.
type ownerSettings struct {
	addr   string // "" if there is no page
	url    string // "" unless it was given
	notify []*notify.Destination

	hourlyPoints, dailyPoints int
}

// ownerURL returns --owner-url, or "".
func ownerURL(cmd *cli.Command) (string, error) {
	typed := strings.TrimSpace(cmd.String("owner-url"))
	if typed == "" {
		return "", nil
	}
	u, err := url.Parse(typed)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
		return "", badInput("--owner-url takes a scheme and a host with no path, such as https://guard.example.com")
	}
	return u.Scheme + "://" + strings.ToLower(u.Host), nil
}

func readOwnerSettings(cmd *cli.Command) (set ownerSettings, err error) {
	set = ownerSettings{addr: cmd.String("owner-addr"), hourlyPoints: cmd.Int("hourly-points"), dailyPoints: cmd.Int("daily-points")}
	if set.url, err = ownerURL(cmd); err != nil {
		return set, err
	}
	// A comma cannot separate them, since some of these URLs hold one.
	urls, source := cmd.StringSlice("notify"), "--notify"
	if len(urls) == 0 {
		urls, source = strings.Fields(env(envNotify)), "$"+envNotify
	}
	if set.notify, err = notify.Parse(urls); err != nil {
		return set, badInput("%s: %w", source, err)
	}
	return set, nil
}

func (s *server) ownersPage(services []*service, metrics http.Handler) (_ http.Handler, err error) {
	c := page.Config{
		Ledger: s.ledger, HourlyPoints: s.set.owner.hourlyPoints, DailyPoints: s.set.owner.dailyPoints,
		Home: s.set.home, Password: s.set.ownerPassword, Dir: s.sessionsDir(), Name: string(s.set.home), Metrics: metrics, Log: s.log,
	}
	if !isSetUp(services[0].account) {
		c.Name = services[0].client.AccountDID.String()
	}
	if address := cmp.Or(s.set.owner.url, s.set.OwnerURL); address != "" {
		if c.URL, err = url.Parse(address); err != nil {
			return nil, err
		}
	}
	for _, svc := range services {
		account := &page.Account{Client: svc.ownerClient, Login: svc.login, Wake: svc.sender.Wake}
		if s.set.agentAddr != "" {
			account.Policy = svc.policy
		}
		c.Accounts = append(c.Accounts, account)
	}
	return page.New(c)
}

// notifiers returns a task for each account and each destination that is for it.
func (s *server) notifiers() (tasks []task) {
	for i, d := range s.set.owner.notify {
		services := slices.DeleteFunc(slices.Clone(s.services), func(svc *service) bool {
			did, handle := svc.login.Account()
			return d.Account != "" && d.Account != did.String() && !strings.EqualFold(d.Account, handle)
		})
		if len(services) == 0 {
			s.log.Warn("a URL to notify is for an account that is not served", "number", i+1)
		}
		for _, svc := range services {
			did, handle := svc.login.Account()
			c := notify.Config{
				Ledger: s.ledger, Health: svc.login.Health, Policy: svc.policy, Account: handle, Log: svc.log,
				PageURL: cmp.Or(s.set.owner.url, s.set.OwnerURL, s.pageURL), Every: notifyEvery * time.Duration(len(services)),
			}
			if isSetUp(svc.account) || d.Account != "" {
				c.Only = did
			}
			tasks = append(tasks, func(ctx context.Context) { c.Run(ctx, d) })
		}
	}
	return tasks
}
