// Package project holds the tests of the module as a whole: its import graph,
// its ways to send, and its docs.
package project
