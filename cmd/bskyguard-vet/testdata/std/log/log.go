// Package log stands in for the standard one.
package log

func Fatal(args ...any) { panic(args) }
