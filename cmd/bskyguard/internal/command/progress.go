package command

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

const (
	progressEvery = 300 * time.Millisecond
	progressWidth = 30
)

// A progress is a line on a terminal that shows long work going on.
type progress struct {
	done  atomic.Int64 // shown once it is not 0
	total atomic.Int64 // once it is not 0, done is shown as a bar
	// stop erases the line. Call it before printing; calling again is harmless.
	stop func()
}

// progress starts a line on standard error that says what the program is doing. It
// shows nothing for quick work, or if standard error is not a terminal.
func (c *console) progress(doing string) *progress {
	p := &progress{stop: func() {}}
	if !isTerminal(c.stderr) {
		return p
	}
	var drawing sync.WaitGroup
	quit := make(chan struct{})
	p.stop = sync.OnceFunc(func() { close(quit); drawing.Wait() })
	drawing.Go(func() {
		start, tick, width := time.Now(), time.NewTicker(progressEvery), 0
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				line := fmt.Sprintf("%s, %s", doing, time.Since(start).Round(time.Second))
				if n, total := p.done.Load(), p.total.Load(); total > 0 {
					filled := int(min(n, total) * progressWidth / total)
					line += fmt.Sprintf(" [%-*s] %d of %d", progressWidth, strings.Repeat("#", filled), n, total)
				} else if n > 0 {
					line += fmt.Sprintf(", %d done", n)
				}
				width = max(width, len(line))
				fmt.Fprintf(c.stderr, "\r%-*s", width, line)
			case <-quit:
				if width > 0 { // Spaces work on every console; escape codes do not.
					fmt.Fprintf(c.stderr, "\r%s\r", strings.Repeat(" ", width))
				}
				return
			}
		}
	})
	return p
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
