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

// IsRider reports whether an item is shown and decided with the draft that it follows,
// and not by itself. A gate always is. A pin is, for as long as the two stand alike.
func IsRider(r ledgerfile.Receipt, it ledgerfile.ReceiptItem) bool {
	return it.Draft.Follows > 0 && (it.Draft.Gate || it.Draft.Pin && it.State == r.Items[it.Draft.Follows-1].State)
}

// A Rider is a gate or a pin, in words.
type Rider struct {
	Item  ledgerfile.ReceiptItem
	Words string
}

func ridersOn(r ledgerfile.Receipt, i int, room *room) (riders []Rider) {
	for it := range within(room, r.Items) {
		if it.Draft.Follows != i+1 || !IsRider(r, it) {
			continue
		}
		words := "Pins this post to your profile."
		if it.Draft.Gate {
			words = wordGate(it.Draft)
		}
		riders = append(riders, Rider{it, room.take(words)})
	}
	return riders
}

// Decided returns the items that a decision on d is to name: its own, and its pins. The
// ledger adds its gates.
func (d Draft) Decided() []ledgerfile.ReceiptItem {
	items := []ledgerfile.ReceiptItem{d.ReceiptItem}
	for _, rider := range d.Riders {
		if !rider.Item.Draft.Gate {
			items = append(items, rider.Item)
		}
	}
	return items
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
		return "Quotes off."
	case gate.Collection != operation.Threadgates:
		return "Anyone can quote it."
	case record.Allow == nil:
		return "Anyone can reply to it."
	case len(*record.Allow) == 0:
		return "Replies off."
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
