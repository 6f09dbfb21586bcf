package journal

import "fmt"

// MaxNotes is the most bytes that a caller may put in the labels of one item or
// skip, or in a reason for AllowBot.
const MaxNotes = 64 << 10

// CheckLabels refuses labels that are over the limit.
func CheckLabels(labels map[string]string) error {
	size := 0
	for key, value := range labels {
		size += len(key) + len(value)
	}
	if size > MaxNotes {
		return fmt.Errorf("its labels are %d bytes and the limit is %d; shorten them", size, MaxNotes)
	}
	return nil
}
