// Package sync stands in for the standard one.
package sync

type Once struct{}

func (*Once) Do(f func()) { f() }
