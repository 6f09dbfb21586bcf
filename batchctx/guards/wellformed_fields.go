package guards

import (
	"fmt"
	"regexp"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// maxAhead allows for a local time that was written as if it were UTC.
const maxAhead = 24 * time.Hour

// languageTag is the general form of BCP 47. indigo's parser also wants lower
// case, which BCP 47 does not.
var languageTag = regexp.MustCompile(`^[A-Za-z]{1,8}(-[A-Za-z0-9]{1,8})*$`)

// fieldFaults reads the record itself, for what a Write leaves out or tidies.
func fieldFaults(w batchctx.Write, now time.Time) (faults []error) {
	var fields struct {
		CreatedAt *string  `json:"createdAt"`
		Langs     []string `json:"langs"`
		Tags      []string `json:"tags"`
		Reply     struct {
			Parent struct {
				URI syntax.ATURI `json:"uri"`
			} `json:"parent"`
		} `json:"reply"`
		Facets []struct {
			Features []struct {
				Type string `json:"$type"`
				DID  string `json:"did"`
			} `json:"features"`
		} `json:"facets"`
	}
	if err := json.Unmarshal(w.Record, &fields); err != nil {
		return []error{err}
	}
	if fields.CreatedAt != nil {
		if err := timeFault(*fields.CreatedAt, now); err != nil {
			faults = append(faults, err)
		}
	}
	if written := fields.Reply.Parent.URI; w.Kind == batchctx.KindReply && written.Authority().IsHandle() {
		faults = append(faults, fmt.Errorf("its reply.parent.uri holds the handle %s, so it would never join the thread; use %s", written.Authority(), w.Parent.URI))
	}
	for i, facet := range fields.Facets {
		for _, feature := range facet.Features {
			if feature.Type == "app.bsky.richtext.facet#mention" && feature.DID == "" {
				faults = append(faults, fmt.Errorf("facet %d is a mention whose did is empty; resolve the handle or drop the facet", i+1))
			}
		}
	}
	for _, lang := range fields.Langs {
		if !languageTag.MatchString(lang) {
			faults = append(faults, fmt.Errorf(`langs holds %.40q, which is not a language tag such as "de" or "de-DE"`, lang))
			break
		}
	}
	if len(fields.Langs) > 3 {
		faults = append(faults, fmt.Errorf("it has %d langs and the limit is 3", len(fields.Langs)))
	}
	if len(fields.Tags) > 8 {
		faults = append(faults, fmt.Errorf("it has %d tags and the limit is 8", len(fields.Tags)))
	}
	for _, tag := range fields.Tags {
		if err := richtext.ValidateTag(tag); err != nil {
			faults = append(faults, fmt.Errorf("it %w", err))
		}
	}
	return faults
}

func timeFault(createdAt string, now time.Time) error {
	at, err := syntax.ParseDatetime(createdAt)
	if err == nil {
		if at.Time().Sub(now) > maxAhead {
			return fmt.Errorf("createdAt %q is more than a day ahead, since it is %s; give the time of writing", createdAt, plain.Time(now))
		}
		return nil
	}
	if _, err := syntax.ParseDatetime(createdAt + "Z"); err == nil {
		return fmt.Errorf("createdAt %q has no time zone; end it with Z or an offset", createdAt)
	}
	return fmt.Errorf("createdAt %.70q is not an RFC 3339 time with a time zone, written as Z or like +09:00", createdAt)
}
