package command

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	policies "github.com/bskyguard/bskyguard/internal/policy"
)

// saveTime is how long a policy file must stay as it is before it is read. An
// editor saves in several steps, and half a file can be a more lenient policy.
const saveTime = 250 * time.Millisecond

// openPolicy reads the policy, and watches its file for as long as ctx lasts.
func (s *service) openPolicy(ctx context.Context, path string) (err error) {
	var unwatched error
	s.watcher, unwatched = watchFile(path)
	context.AfterFunc(ctx, s.watcher.close)
	if s.policy, err = policies.OpenLive(path); err != nil {
		s.watcher.close()
		return badInput("%w", err)
	}
	if unwatched != nil {
		s.log.Warn("the policy file cannot be watched; send SIGHUP after saving it", "err", unwatched)
	}
	return nil
}

func (s *service) reloadPolicy(ctx context.Context) {
	if err := s.policy.Reload(); err != nil {
		s.log.ErrorContext(ctx, "policy not reloaded; the previous one still applies", "err", err)
		return
	}
	s.rememberPolicy(ctx)
	s.log.InfoContext(ctx, "policy reloaded", "file", s.policy.Path(), "approval", s.policy.Current().Approval)
	s.sender.Wake()
}

// A fileWatcher notices that a file was saved, or that SIGHUP came.
type fileWatcher struct {
	path    string
	seen    os.FileInfo       // nil while the file is missing
	files   *fsnotify.Watcher // nil if there is no file, or it cannot be watched
	hangups chan os.Signal
}

// watchFile starts to watch path, which may be "". Call it before the file is
// first read, so that no save is missed. After an error, SIGHUP still works.
func watchFile(path string) (w *fileWatcher, err error) {
	w = &fileWatcher{path: path, hangups: make(chan os.Signal, 1)}
	signal.Notify(w.hangups, syscall.SIGHUP)
	if path == "" {
		return w, nil
	}
	w.seen, _ = os.Stat(path)
	if w.files, err = fsnotify.NewWatcher(); err != nil {
		return w, err
	}
	return w, w.follow()
}

// follow watches the directory, since many editors save by renaming another file
// over the old one. It also watches what a link leads to, and the file itself,
// which a container may have mounted alone.
func (w *fileWatcher) follow() error {
	if target, err := filepath.EvalSymlinks(w.path); err == nil {
		_ = w.files.Add(target) // It may be gone again, which its directory reports.
		_ = w.files.Add(filepath.Dir(target))
	}
	return w.files.Add(filepath.Dir(w.path))
}

// changed tells a save from an event about another file in the directory.
func (w *fileWatcher) changed() bool {
	before := w.seen
	w.seen, _ = os.Stat(w.path)
	if before == nil || w.seen == nil {
		return before != w.seen
	}
	return !os.SameFile(before, w.seen) || !before.ModTime().Equal(w.seen.ModTime()) || before.Size() != w.seen.Size() || before.Mode() != w.seen.Mode()
}

// run calls reload after each save and each SIGHUP, until ctx ends.
func (w *fileWatcher) run(ctx context.Context, reload func(context.Context)) {
	var (
		events <-chan fsnotify.Event
		lost   <-chan error
		saved  <-chan time.Time
	)
	if w.files != nil {
		events, lost = w.files.Events, w.files.Errors
	}
	for {
		select {
		case <-events:
			if w.changed() {
				saved = time.After(saveTime)
			}
		case <-lost: //nolint:errcheck // Events were dropped, and a save may have been among them.
			saved = time.After(saveTime)
		case <-saved:
			_ = w.follow() // The watches from before still stand.
			reload(ctx)
		case <-w.hangups:
			reload(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (w *fileWatcher) close() {
	signal.Stop(w.hangups)
	if w.files != nil {
		_ = w.files.Close()
	}
}
