package pgstore

import (
	"errors"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/bskyguard/bskyguard/internal/plain"
)

// errBadURL stands in for pgx's parse errors, which quote their input and can
// only guess which part of it is the password.
var errBadURL = errors.New("the database URL cannot be used (it is not shown, as it may hold a password): " +
	"write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with any other @, /, ? or % percent-encoded, " +
	"and check its options and the files that they name")

var (
	// strayAt matches a URL with an @ that may or may not end the password.
	strayAt     = regexp.MustCompile(`^postgres(ql)?://[^@/?]*[@/?][^@]*@`)
	settingName = regexp.MustCompile(`^[\w.]+$`)
	credential  = regexp.MustCompile(`(?i)password\s*=|://`)
)

// parseURL also refuses the slips that pgx accepts by reading part of the
// password as something else, which connection errors would then quote.
func parseURL(url string) (*pgxpool.Config, error) {
	if url = strings.TrimSpace(url); url == "" {
		return nil, errors.New("the database URL is empty")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil || strayAt.MatchString(url) {
		return nil, errBadURL
	}
	c := config.ConnConfig
	quotable := []string{c.Host, c.User, c.Database}
	for _, fallback := range c.Fallbacks {
		quotable = append(quotable, fallback.Host)
	}
	for name, value := range c.RuntimeParams {
		if !settingName.MatchString(name) {
			return nil, errBadURL
		}
		quotable = append(quotable, value)
	}
	if slices.ContainsFunc(quotable, credential.MatchString) {
		return nil, errBadURL
	}
	return config, nil
}

// describe names the database for errors.
func describe(config *pgxpool.Config) string {
	c := config.ConnConfig
	return plain.Line("postgres://" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + c.Database)
}
