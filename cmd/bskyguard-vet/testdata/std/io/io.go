// Package io stands in for the standard one.
package io

type Reader interface{}
