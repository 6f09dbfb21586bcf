package pgstore_test

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

// hangUp returns the port of a server that closes every connection.
func hangUp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			conn.Close()
		}
	}()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func assertNoSecret(t *testing.T, err error) {
	t.Helper()
	for ; err != nil; err = errors.Unwrap(err) {
		assert.NotContains(t, fmt.Sprintf("%v %+v", err, err), "sesame")
	}
}

func TestNoErrorShowsThePassword(t *testing.T) {
	port := hangUp(t)
	// However a string is misread, it leads nowhere but to the test's server.
	t.Setenv("PGHOST", "127.0.0.1")
	t.Setenv("PGPORT", port)
	const unusable, unreachable = "cannot be used", "ledger postgres://127.0.0.1:PORT/db"
	for url, want := range map[string]string{
		"postgres://agent:sesame@127.0.0.1:PORT/db":                            unreachable,
		" postgresql://agent:sesame%40%2F@127.0.0.1:PORT/db\r\n":               unreachable,
		"postgres://127.0.0.1:PORT/db?password=sesame":                         unreachable,
		"host=127.0.0.1 port=PORT dbname=db password='open sesame'":            unreachable,
		"postgres://agent:sesame@127.0.0.1:port/db":                            unusable,
		"postgres://agent:sesame%zz@127.0.0.1:PORT/db":                         unusable,
		"postgres://agent:open@127.0.0.1:PORT/sesame@127.0.0.1:PORT/db":        unusable,
		"postgres://127.0.0.1:PORT/sesame@127.0.0.1:PORT/db":                   unusable,
		"postgres://127.0.0.1:sesame/db":                                       unusable,
		"postgres://127.0.0.1:PORT/db&password=sesame":                         unusable,
		"postgres://agent:sesame@127.0.0.1:PORT/db?sslmode=sometimes":          unusable,
		"postgres://agent:sesame@127.0.0.1:PORT/db?pool_max_conns=many":        unusable,
		"Postgres://agent:sesame@127.0.0.1:PORT/db?sslmode=disable":            unusable,
		"postgres:/agent:sesame@127.0.0.1:PORT/db":                             unusable,
		"DATABASE_URL=postgres://agent:sesame@127.0.0.1:PORT/db":               unusable,
		"host=127.0.0.1 port=PORT password=open sesame":                        unusable,
		"host=127.0.0.1 port=PORT password = 'sesame":                          unusable,
		"host=127.0.0.1 port=PORT user= password=sesame":                       unusable,
		"host=127.0.0.1 port=PORT dbname=db;Password=sesame":                   unusable,
		"host=127.0.0.1 port=PORT dbname=postgres://agent:sesame@127.0.0.1/db": unusable,
		" ": "is empty",
	} {
		t.Run(url, func(t *testing.T) {
			l, err := pgstore.Open(t.Context(), strings.ReplaceAll(url, "PORT", port))
			assert.Nil(t, l)
			assert.ErrorContains(t, err, strings.ReplaceAll(want, "PORT", port))
			assertNoSecret(t, err)
		})
	}
}

func TestAWrongPasswordIsNamedButNotShown(t *testing.T) {
	u, err := url.Parse(ledgertest.Server(t))
	require.NoError(t, err)
	if _, ok := u.User.Password(); !ok {
		t.Skip("the server asks for no password")
	}
	u.User = url.UserPassword(u.User.Username(), "sesame")
	_, err = pgstore.Open(t.Context(), u.String())
	assert.ErrorContains(t, err, "password authentication failed")
	assertNoSecret(t, err)
}

func TestOnlyImportersLinkPgx(t *testing.T) {
	const module = "github.com/bskyguard/bskyguard/"
	deps := func(packages ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	assert.Contains(t, deps(module+"ledgerfile/pgstore"), "jackc/pgx")
	assert.NotContains(t, deps(module+"guardedxrpc/...", module+"ledgerfile", module+"batchctx/...", module+"mockpds"), "jackc")
}
