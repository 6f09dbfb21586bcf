package policy

import "time"

// Window returns how far back the built-in guard that looks furthest compares a
// text with those that were sent.
func (p *Policy) Window() (longest time.Duration) {
	for _, r := range p.rules {
		if !r.isBuiltin() {
			continue
		}
		_, settings := fields(r.Guard)
		if window, ok := settings["window"]; ok {
			longest = max(longest, time.Duration(window.Int()))
		}
	}
	return longest
}
