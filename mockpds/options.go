package mockpds

import "time"

// Option configures a [Server].
type Option func(*Server)

// WithClock sets the time by which tokens expire, rate limits reset and
// records are stamped. The default is [time.Now]. now must not call the server.
func WithClock(now func() time.Time) Option {
	return func(s *Server) { s.now = now }
}

// WithRateLimits turns on the reference PDS's rate limits and their headers.
// All requests count as coming from one address.
func WithRateLimits() Option {
	return func(s *Server) { s.rateLimits = true }
}

// WithoutAppView makes the server a PDS that has no AppView. The AppView's
// methods answer 400 InvalidRequest, "No service configured", and getRecord
// cannot read an account that is hosted elsewhere.
func WithoutAppView() Option {
	return func(s *Server) { s.noAppView = true }
}

// WithEntryway separates the login host from the PDS, as Bluesky's hosting
// does. [Server.URL] is the login host, and DID documents name a second URL of
// the same server. Chat works only on the second.
func WithEntryway() Option {
	return func(s *Server) { s.entryway = true }
}
