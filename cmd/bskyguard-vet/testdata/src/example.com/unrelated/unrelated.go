// Package unrelated has clients that owe nothing to indigo.
package unrelated

type Client struct{ Host, Auth string }

type APIClient struct{ Host, Auth string }
