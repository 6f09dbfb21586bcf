// Package url stands in for the standard one.
package url

type URL struct{ Host, Path string }

func (u *URL) String() string { return u.Host + u.Path }

func Parse(s string) (*URL, error)                          { return nil, nil }
func JoinPath(base string, parts ...string) (string, error) { return base, nil }
