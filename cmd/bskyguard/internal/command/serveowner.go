package command

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/notify"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/page"
)

const envNotify = "BSKYGUARD_NOTIFY"

// ownerSettings are the part of serve's settings that is for the owner.
type ownerSettings struct {
	addr   string   // "" if there is no page
	url    *url.URL // nil unless it was given
	notify []*notify.Destination

	hourlyPoints, dailyPoints int
}

func readOwnerSettings(cmd *cli.Command) (set ownerSettings, err error) {
	set = ownerSettings{addr: cmd.String("owner-addr"), hourlyPoints: cmd.Int("hourly-points"), dailyPoints: cmd.Int("daily-points")}
	if typed := strings.TrimSpace(cmd.String("owner-url")); typed != "" {
		u, err := url.Parse(typed)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.Trim(u.RequestURI(), "/") != "" {
			return set, badInput("--owner-url takes a scheme and a host with no path, such as https://guard.example.com")
		}
		set.url = &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host)}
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

func (s *service) page(set serveSettings, metrics http.Handler) (http.Handler, error) {
	c := page.Config{
		Ledger: s.ledger, Client: s.ownerClient, Login: s.login, Wake: s.sender.Wake,
		HourlyPoints: set.owner.hourlyPoints, DailyPoints: set.owner.dailyPoints,
		Password: set.ownerPassword, Dir: set.login.Dir, URL: set.owner.url, Metrics: metrics, Log: s.log,
	}
	if set.agentAddr != "" {
		c.Policy = s.policy
	}
	return page.New(c)
}

// notifiers returns a task for each destination. pageURL is where the page
// listens, or "".
func (s *service) notifiers(set serveSettings, pageURL string) (tasks []task) {
	if set.owner.url != nil {
		pageURL = set.owner.url.String()
	}
	_, handle := s.login.Account()
	c := notify.Config{Ledger: s.ledger, Health: s.login.Health, Policy: s.policy, Account: handle, PageURL: pageURL, Log: s.log}
	for _, d := range set.owner.notify {
		tasks = append(tasks, func(ctx context.Context) error { c.Run(ctx, d); return nil })
	}
	return tasks
}
