// Package context stands in for the standard one.
package context

type Context interface{}
