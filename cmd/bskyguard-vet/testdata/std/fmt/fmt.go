// Package fmt stands in for the standard one.
package fmt

func Sprintf(format string, args ...any) string { return format }
