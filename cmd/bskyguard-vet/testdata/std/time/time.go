// Package time stands in for the standard one.
package time

const Minute, Hour = 60, 3600
