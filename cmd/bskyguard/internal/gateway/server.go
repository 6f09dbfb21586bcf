package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// maxConnections also bounds how many passwords can be tried at once. A
	// further connection waits until one has closed.
	maxConnections = 512
	maxHeaderBytes = 64 << 10
	// drainTimeout is longer than any write or tool call may take.
	drainTimeout = time.Minute
)

// Serve serves h on l, with limits that suit an open port, until ctx ends. Then
// it lets the requests in flight finish, for up to a minute, and returns nil.
func Serve(ctx context.Context, l net.Listener, h http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           h,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      90 * time.Second,
		IdleTimeout:       2 * time.Minute, // longer than clients keep a connection, so none is closed under a write
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(l, maxConnections)) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if errors.Is(server.Shutdown(drain), context.DeadlineExceeded) {
		log.Warn("stopping with requests unfinished")
		_ = server.Close() // Its error would be the listener's, which is closed.
	}
	return err
}
