package preview

import (
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

var repliers = map[string]string{
	"mentionRule":   "people it mentions",
	"followingRule": "people you follow",
	"followerRule":  "your followers",
}

// limitsOn words the gates that go out with item i of r, and are decided with it.
func limitsOn(r ledgerfile.Receipt, i int, room *room) (limits []string) {
	for _, it := range r.Items {
		if it.Draft.Gate && it.Draft.Follows == i+1 && room.left >= 0 {
			limits = append(limits, room.take(wordGate(it.Draft)))
		}
	}
	return limits
}

func wordGate(gate ledgerfile.Draft) string {
	type rule struct {
		Type string `json:"$type"`
	}
	var record struct {
		Allow     *[]rule `json:"allow"`
		Embedding []rule  `json:"embeddingRules"`
	}
	_ = json.Unmarshal(gate.Record, &record) // The guards have checked its shape.
	switch {
	case gate.Collection != operation.Threadgates && len(record.Embedding) > 0:
		return "Nobody can quote it."
	case gate.Collection != operation.Threadgates:
		return "Anyone can quote it."
	case record.Allow == nil:
		return "Anyone can reply to it."
	case len(*record.Allow) == 0:
		return "Nobody can reply to it."
	}
	var who []string
	for _, allowed := range *record.Allow {
		_, name, _ := strings.Cut(allowed.Type, "#")
		if known, ok := repliers[name]; ok {
			who = append(who, known)
		} else {
			who = append(who, "the people on a list")
		}
	}
	return "Only " + plain.List(who) + " can reply to it."
}
