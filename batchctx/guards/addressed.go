package guards

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// pattern is the fewest texts that can show a habit.
const pattern = 3

func addressed(writes []batchctx.Write) []batchctx.Write {
	return slices.DeleteFunc(slices.Clone(writes), func(w batchctx.Write) bool { return !w.Addressed })
}

// names names addressed texts in a refusal: "replies 1-3", "items 1 and 4".
func names(texts []batchctx.Write) string {
	first, last := texts[0], texts[len(texts)-1]
	if len(texts) == 1 {
		return first.String()
	}
	noun := "replies"
	if first.Kind == batchctx.KindMessage {
		noun = "messages"
	}
	var numbers []int
	for _, w := range texts {
		numbers = append(numbers, w.Index+1)
		if w.Kind != first.Kind {
			noun = "items"
		}
	}
	if len(texts) > 2 && last.Index-first.Index == len(texts)-1 {
		return fmt.Sprintf("%s %d-%d", noun, first.Index+1, last.Index+1)
	}
	return noun + " " + plain.List(numbers)
}
