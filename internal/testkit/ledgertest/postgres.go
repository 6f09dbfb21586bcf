package ledgertest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Server returns the URL of the tests' PostgreSQL, or skips the test.
func Server(t testing.TB) string {
	t.Helper()
	server := os.Getenv("BSKYGUARD_TEST_POSTGRES")
	if server == "" {
		t.Skip("needs PostgreSQL: run scripts/postgres go test ./..., or set BSKYGUARD_TEST_POSTGRES to a URL")
	}
	return server
}

// Postgres returns the URL of an empty schema that lasts as long as the test.
func Postgres(t testing.TB) string {
	t.Helper()
	server, schema := Server(t), UniqueName()
	require.NoError(t, Exec(server, "CREATE SCHEMA "+schema))
	t.Cleanup(func() { require.NoError(t, Exec(server, "DROP SCHEMA "+schema+" CASCADE")) })
	return WithOption(t, server, "search_path", schema)
}

// UniqueName returns a name for a schema, a role or a database.
func UniqueName() string { return "test_" + strings.ToLower(rand.Text()) }

// WithOption returns a database URL with one more option.
func WithOption(t testing.TB, database, name, value string) string {
	t.Helper()
	u, err := url.Parse(database)
	require.NoError(t, err)
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = query.Encode()
	return u.String()
}

// Exec runs SQL on a connection of its own.
func Exec(database, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
