// Package testing stands in for the standard one.
package testing

type T struct{}
