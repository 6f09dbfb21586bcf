package operation

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what is read, each at or above the platform's own.
const (
	MaxBytes = 2 << 20 // of a request body, or of one record
	MaxDepth = 2000    // of JSON nesting
	MaxOps   = 200     // in a request or a batch
)

// object is a JSON object of any lexicon.
type object = map[string]any

// Canonical returns a record of collection, or a message if collection is "",
// with sorted keys and its $type filled in as the PDS would. It rejects what
// two JSON readers could disagree about.
func Canonical(collection string, data []byte) (jsontext.Value, error) {
	if err := checkJSON(data); err != nil {
		return nil, err
	}
	var record object
	if json.Unmarshal(data, &record) != nil || record == nil {
		return nil, errors.New("the record is not a JSON object")
	}
	if err := checkKeys(record, collection == "" || strings.HasPrefix(collection, "app.bsky.")); err != nil {
		return nil, err
	}
	if collection != "" {
		if t := record["$type"]; t != nil && t != "" && t != collection {
			return nil, fmt.Errorf("the record's $type is %q, but its collection is %q", t, collection)
		}
		record["$type"] = collection
	}
	return encode(record), nil
}

// checkJSON rejects duplicate keys, invalid UTF-8 and input past the limits.
func checkJSON(data []byte) error {
	if len(data) > MaxBytes {
		return fmt.Errorf("it is over the limit of %d bytes", MaxBytes)
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data))
	for dec.StackDepth() <= MaxDepth {
		if _, err := dec.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it is not unambiguous JSON: %w", err)
		}
	}
	return fmt.Errorf("its JSON nests deeper than the limit of %d", MaxDepth)
}

// checkKeys rejects, at any depth, the key "__proto__", which a PDS written in
// JavaScript may not read as an ordinary key. If fold is set it also rejects keys
// that differ only in case, which Go's usual decoder takes for one key and the PDS
// for two. That is for Bluesky's lexicons alone: others may have a use for them.
func checkKeys(value any, fold bool) error {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			if err := checkKeys(element, fold); err != nil {
				return err
			}
		}
	case object:
		seen := make(map[string]string, len(v))
		for key, member := range v {
			if key == "__proto__" {
				return errors.New(`it has the key "__proto__"`)
			}
			folded := strings.ToLower(key)
			if other, ok := seen[folded]; ok && fold {
				return fmt.Errorf("the keys %q and %q differ only in case", min(key, other), max(key, other))
			}
			seen[folded] = key
			if err := checkKeys(member, fold); err != nil {
				return err
			}
		}
	}
	return nil
}

// decode returns a private copy of o's record, which is empty for a delete.
func (o Op) decode() object {
	record := object{}
	_ = json.Unmarshal(o.Record, &record) // Canonical made it, or there is none.
	return record
}

// encode returns record as JSON with sorted keys. It has no error to return,
// because every record was decoded from JSON.
func encode(record object) jsontext.Value {
	data, _ := json.Marshal(record, json.Deterministic(true))
	return data
}
