package mockpds

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

const createReportNSID = "com.atproto.moderation.createReport"

// Report is a copy of a report to moderators.
type Report struct {
	By         syntax.DID
	Subject    string // an account's DID, or a record's URI
	ReasonType string
	Reason     string

	_ struct{}
}

// Reports returns what createReport has received, oldest first.
func (s *Server) Reports() []Report {
	defer s.lock()()
	return slices.Clone(s.reports)
}

type reportInput struct {
	ReasonType string          `json:"reasonType"`
	Reason     string          `json:"reason"`
	Subject    json.RawMessage `json:"subject"`
}

func (s *Server) createReport(c *call, in reportInput) (any, error) {
	subject, err := convert[struct {
		URI string `json:"uri"`
		DID string `json:"did"`
	}](in.Subject)
	if err != nil {
		return nil, invalid("invalid subject: %v", err)
	}
	s.reports = append(s.reports, Report{By: c.account.DID, Subject: cmp.Or(subject.URI, subject.DID), ReasonType: in.ReasonType, Reason: in.Reason})
	return object{
		"id":         len(s.reports),
		"reasonType": in.ReasonType,
		"subject":    in.Subject,
		"reportedBy": c.account.DID,
		"createdAt":  datetime(s.stamp()),
	}.with("reason", in.Reason), nil
}
