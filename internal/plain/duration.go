package plain

import (
	"strings"
	"time"
)

// Duration writes d as a person would type it: "24h" for "24h0m0s".
func Duration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
