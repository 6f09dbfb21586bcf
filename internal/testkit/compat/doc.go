// Package compat tests this release against the command of release 0.1, on one
// ledger and one mock PDS. scripts/compat builds that command and runs the tests.
package compat
