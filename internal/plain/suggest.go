package plain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest lists the right names, and says which is nearest to a wrong one.
func Suggest[T ~string](wrong string, names []T) string {
	wrong = fmt.Sprintf("%.40s", wrong)
	distance := func(name T) int {
		if strings.Contains(string(name), wrong) || strings.Contains(wrong, string(name)) {
			return 1
		}
		return levenshtein.ComputeDistance(wrong, string(name))
	}
	nearest := slices.MinFunc(names, func(a, b T) int { return distance(a) - distance(b) })
	return fmt.Sprintf("there are %s, and the nearest is %q", List(names), nearest)
}
