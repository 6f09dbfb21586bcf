package mockpds

import (
	"net/http"
	"slices"
)

const maxWrites = 200

// writeInput is the input of any of the four write methods.
type writeInput struct {
	Repo       string         `json:"repo"`
	Collection string         `json:"collection"`
	Rkey       string         `json:"rkey"`
	Record     map[string]any `json:"record"`
	Validate   *bool          `json:"validate"`
	SwapCommit string         `json:"swapCommit"`
	SwapRecord string         `json:"swapRecord"`
	Writes     []struct {
		Type       string         `json:"$type"`
		Collection string         `json:"collection"`
		Rkey       string         `json:"rkey"`
		Value      map[string]any `json:"value"`
	} `json:"writes"`
}

type writeOutput struct {
	Type             string `json:"$type,omitempty"`
	URI              string `json:"uri,omitempty"`
	CID              string `json:"cid,omitempty"`
	ValidationStatus string `json:"validationStatus,omitempty"`
	Commit           commit `json:"commit,omitzero"`
}

func written(r *record, at commit) writeOutput {
	return writeOutput{URI: r.uri, CID: r.cid, ValidationStatus: r.validation, Commit: at}
}

func (s *Server) checkOwner(c *call, repo string) error {
	switch s.find(repo) {
	case c.account:
		return nil
	case nil:
		return &xrpcError{http.StatusForbidden, "AccountNotFound", "no such account"}
	default:
		return &xrpcError{http.StatusUnauthorized, "AuthenticationRequired", "the repo belongs to another account"}
	}
}

func (s *Server) createRecord(c *call, in writeInput) (any, error) {
	if err := s.checkOwner(c, in.Repo); err != nil {
		return nil, err
	}
	r, err := s.newRecord(c.account, in.Collection, in.Rkey, in.Record, in.Validate)
	if err != nil {
		return nil, err
	}
	var writes []write
	vanishes := false
	for _, old := range s.superseded(r) {
		writes = append(writes, write{deleteOp, old})
		// The reference loses a record that replaces an identical one with a later key.
		vanishes = vanishes || old.cid == r.cid && r.rkey < old.rkey
	}
	writes = append(writes, write{createOp, r})
	if vanishes {
		writes = append(writes, write{deleteOp, r})
	}
	at, err := s.commit(c.account, in.SwapCommit, writes...)
	return written(r, at), err
}

// superseded returns the likes, reposts, follows or blocks that createRecord
// removes to make way for r, which has the same subject.
func (s *Server) superseded(r *record) []*record {
	if r.validation == "" || !slices.Contains([]string{likeNSID, repostNSID, followNSID, blockNSID}, r.collection) {
		return nil
	}
	return slices.DeleteFunc(s.stored().collection(r.author, r.collection), func(old *record) bool { return old.Subject != r.Subject })
}

func (s *Server) putRecord(c *call, in writeInput) (any, error) {
	if err := s.checkOwner(c, in.Repo); err != nil {
		return nil, err
	}
	r, err := s.newRecord(c.account, in.Collection, in.Rkey, in.Record, in.Validate)
	if err != nil {
		return nil, err
	}
	if old := s.byURI[r.uri]; old != nil && old.cid == r.cid {
		return written(r, commit{}), nil
	}
	if err := s.checkSwap(c, in, r.uri); err != nil {
		return nil, err
	}
	at, err := s.commit(c.account, in.SwapCommit, s.upsert(r))
	return written(r, at), err
}

func (s *Server) deleteRecord(c *call, in writeInput) (any, error) {
	if err := s.checkOwner(c, in.Repo); err != nil {
		return nil, err
	}
	r := s.byURI[c.account.uri(in.Collection, in.Rkey)]
	if r == nil {
		return writeOutput{}, nil
	}
	if err := s.checkSwap(c, in, r.uri); err != nil {
		return nil, err
	}
	at, err := s.commit(c.account, in.SwapCommit, write{deleteOp, r})
	return writeOutput{Commit: at}, err
}

// checkSwap enforces swapRecord, where null means that there must be no record.
func (s *Server) checkSwap(c *call, in writeInput, uri string) error {
	current := ""
	if r := s.byURI[uri]; r != nil {
		current = r.cid
	}
	if _, given := c.input["swapRecord"]; given && in.SwapRecord != current {
		return badRequest("InvalidSwap", "the record's CID is %q", current)
	}
	return nil
}

func (s *Server) applyWrites(c *call, in writeInput) (any, error) {
	if err := s.checkOwner(c, in.Repo); err != nil {
		return nil, err
	}
	if len(in.Writes) > maxWrites {
		return nil, invalid("%d writes, at most %d allowed", len(in.Writes), maxWrites)
	}
	var writes []write
	var results []writeOutput
	for _, w := range in.Writes {
		r, result := &record{uri: c.account.uri(w.Collection, w.Rkey)}, writeOutput{}
		switch w.Type {
		case deleteOp:
		case createOp, updateOp:
			var err error
			if r, err = s.newRecord(c.account, w.Collection, w.Rkey, w.Value, in.Validate); err != nil {
				return nil, err
			}
			result = written(r, commit{})
		default:
			return nil, invalid("no such operation: %s", w.Type)
		}
		result.Type = w.Type + "Result"
		writes, results = append(writes, write{w.Type, r}), append(results, result)
	}
	at, err := s.commit(c.account, in.SwapCommit, writes...)
	return object{"commit": at, "results": results}, err
}
