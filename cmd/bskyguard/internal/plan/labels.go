package plan

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The limits of one row's labels, which the ledger keeps for good.
const (
	maxLabels     = 32
	maxLabelBytes = 4096 // name and value together
)

// labels returns the fields of "labels" and those that have no meaning. A value
// that is not a string is kept as its JSON.
func (r *row) labels() map[string]string {
	var all map[string]jsontext.Value
	if value := r.take("labels"); value != nil && json.Unmarshal(value, &all) != nil {
		r.fail(`"labels" must be an object`)
	}
	if len(all)+len(r.others) > maxLabels {
		r.fail("a row has at most %d labels, and this has %d", maxLabels, len(all)+len(r.others))
		return nil
	}
	labels := map[string]string{}
	for _, from := range []map[string]jsontext.Value{all, r.others} {
		for _, name := range slices.Sorted(maps.Keys(from)) {
			if _, twice := labels[name]; twice {
				r.fail("the label %.40q is given twice", name)
			}
			if from[name].Kind() != 'n' {
				labels[name] = labelValue(from[name])
			}
			if len(name)+len(labels[name]) > maxLabelBytes {
				r.fail("the label %.40q is over the limit of %d bytes", name, maxLabelBytes)
			}
		}
	}
	return labels
}

func labelValue(value jsontext.Value) (s string) {
	if json.Unmarshal(value, &s) == nil {
		return s
	}
	value = value.Clone()
	_ = value.Compact() // The decoder has already found it valid.
	return string(value)
}
