// Package xrpc stands in for a fork of indigo.
package xrpc

type Client struct{ Host, Auth string }
