package operation

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Route is the NSID of a procedure that writes.
type Route string

// The procedures that the guard reads.
const (
	CreateRecord     Route = "com.atproto.repo.createRecord"
	PutRecord        Route = "com.atproto.repo.putRecord"
	DeleteRecord     Route = "com.atproto.repo.deleteRecord"
	ApplyWrites      Route = "com.atproto.repo.applyWrites"
	SendMessage      Route = "chat.bsky.convo.sendMessage"
	SendMessageBatch Route = "chat.bsky.convo.sendMessageBatch"
)

// Routes returns every Route.
func Routes() []Route {
	return []Route{CreateRecord, PutRecord, DeleteRecord, ApplyWrites, SendMessage, SendMessageBatch}
}

// IsChat reports whether the route sends messages.
func (r Route) IsChat() bool { return r == SendMessage || r == SendMessageBatch }

// A Request is the body of a write, taken apart.
type Request struct {
	Route Route
	Repo  syntax.AtIdentifier // unset for chat
	Ops   []Op

	Conditions
}

// Conditions are the fields that say when the PDS is to turn a write down, such as
// if the record has changed meanwhile. They do not change what the write would
// store, so they are forwarded without being part of any seal.
type Conditions struct {
	Validate   *bool          `json:"validate,omitzero"`
	SwapRecord jsontext.Value `json:"swapRecord,omitzero"` // unlike absence, null requires that no record is there
	SwapCommit jsontext.Value `json:"swapCommit,omitzero"`
}

type recordBody struct {
	Repo       syntax.AtIdentifier `json:"repo"`
	Collection string              `json:"collection"`
	RKey       string              `json:"rkey,omitempty"`
	Record     jsontext.Value      `json:"record,omitzero"`
	Conditions
}

type writesBody struct {
	Repo   syntax.AtIdentifier `json:"repo"`
	Writes []writeEntry        `json:"writes"`
	Conditions
}

type writeEntry struct {
	Type       string         `json:"$type"`
	Collection string         `json:"collection"`
	RKey       string         `json:"rkey,omitempty"`
	Value      jsontext.Value `json:"value,omitzero"`
}

type messageBody struct {
	Type    string         `json:"$type,omitempty"`
	Convo   string         `json:"convoId"`
	Message jsontext.Value `json:"message"`
}

type messagesBody struct {
	Items []messageBody `json:"items"`
}

var (
	routeActions = map[Route]Action{CreateRecord: Create, PutRecord: Put, DeleteRecord: Delete}
	writeTypes   = map[Action]string{
		Create: string(ApplyWrites) + "#create",
		Put:    string(ApplyWrites) + "#update",
		Delete: string(ApplyWrites) + "#delete",
	}
)

// Parse reads the body of a write. It fails on anything that it does not
// understand, since the PDS might act on a field that no guard has seen.
func Parse(route Route, body []byte) (Request, error) {
	r := Request{Route: route}
	if err := checkJSON(body); err != nil {
		return r, err
	}
	if err := r.unmarshal(body); err != nil {
		return r, err
	}
	switch {
	case !route.IsChat() && r.Repo == "":
		return r, errors.New("it names no repo")
	case len(r.Ops) > MaxOps:
		return r, fmt.Errorf("it has %d operations and the limit is %d", len(r.Ops), MaxOps)
	}
	for i := range r.Ops {
		if err := r.Ops[i].canonicalize(); err != nil {
			return r, fmt.Errorf("operation %d: %w", i+1, err)
		}
		// The guards' reading of these records rests on their lexicons, so
		// the PDS must not be told to skip those.
		switch r.Ops[i].Collection {
		case Posts, Reposts, Likes, Follows:
			if v := r.Validate; v != nil && !*v {
				r.Validate = nil
			}
		}
	}
	return r, nil
}

func (r *Request) unmarshal(body []byte) (err error) {
	strict := json.RejectUnknownMembers(true)
	var messages messagesBody
	switch r.Route {
	case SendMessage:
		messages.Items = make([]messageBody, 1)
		err = json.Unmarshal(body, &messages.Items[0], strict)
	case SendMessageBatch:
		err = json.Unmarshal(body, &messages, strict)
	case ApplyWrites:
		var b writesBody
		err = json.Unmarshal(body, &b, strict)
		r.Repo, r.Conditions = b.Repo, b.Conditions
		for _, w := range b.Writes {
			op := Op{Collection: w.Collection, RKey: w.RKey, Record: w.Value}
			for action, name := range writeTypes {
				if w.Type == name {
					op.Action = action
				}
			}
			r.Ops = append(r.Ops, op)
		}
	default:
		var b recordBody
		err = json.Unmarshal(body, &b, strict)
		r.Repo, r.Conditions = b.Repo, b.Conditions
		r.Ops = []Op{{Action: routeActions[r.Route], Collection: b.Collection, RKey: b.RKey, Record: b.Record}}
	}
	for _, m := range messages.Items {
		r.Ops = append(r.Ops, Op{Action: Message, Convo: m.Convo, Record: m.Message})
	}
	return err
}

func (o *Op) canonicalize() error {
	if o.Action == "" {
		return errors.New("its $type is not create, update or delete")
	}
	err := o.Validate()
	if o.Action == Delete {
		o.Record = nil
	} else if err == nil {
		o.Record, err = canonical(o.Collection, o.Record)
	}
	return err
}

// Body returns the body of a request that holds r's operations and nothing
// else. The bytes that were parsed are never forwarded.
func (r Request) Body() ([]byte, error) {
	switch r.Route {
	case SendMessage:
		return json.Marshal(messageBody{Convo: r.Ops[0].Convo, Message: r.Ops[0].Record})
	case SendMessageBatch:
		var b messagesBody
		for _, op := range r.Ops {
			b.Items = append(b.Items, messageBody{Convo: op.Convo, Message: op.Record})
		}
		return json.Marshal(b)
	case ApplyWrites:
		b := writesBody{Repo: r.Repo, Conditions: r.Conditions}
		for _, op := range r.Ops {
			b.Writes = append(b.Writes, writeEntry{writeTypes[op.Action], op.Collection, op.RKey, op.Record})
		}
		return json.Marshal(b)
	default:
		op := r.Ops[0]
		return json.Marshal(recordBody{r.Repo, op.Collection, op.RKey, op.Record, r.Conditions})
	}
}

// Route returns the procedure that sends o alone.
func (o Op) Route() Route {
	for route, action := range routeActions {
		if action == o.Action {
			return route
		}
	}
	return SendMessage
}

// A Result is what the server made of an operation: a record, or a message. It
// is part of the ledger's format.
type Result struct {
	URI string `json:"uri,omitempty"`
	CID string `json:"cid,omitempty"`

	ID     string `json:"id,omitempty"`
	Rev    string `json:"rev,omitempty"`
	SentAt string `json:"sentAt,omitempty"`
}

// Results reads the body of a successful response to r, and returns a result for
// each operation. Where the server does not say what it stored, as for a delete,
// the result is the one at the same index of expected.
func (r Request) Results(body []byte, expected []Result) ([]Result, error) {
	var b struct {
		Result
		Results []Result `json:"results"`
		Items   []Result `json:"items"`
	}
	if len(bytes.TrimSpace(body)) > 0 {
		if err := json.Unmarshal(body, &b); err != nil {
			return nil, fmt.Errorf("the response cannot be read: %w", err)
		}
	}
	got := []Result{b.Result}
	if r.Route == ApplyWrites || r.Route == SendMessageBatch {
		got = slices.Concat(b.Results, b.Items)
	}
	results := make([]Result, len(r.Ops))
	for i := range results {
		if results[i] = expected[i]; len(got) == len(results) && got[i] != (Result{}) {
			results[i] = got[i]
		}
	}
	return results, nil
}

// Waiting tells a caller who looks that a write was accepted and has yet to be sent.
type Waiting struct {
	Batch string `json:"batch"`
	State string `json:"state"`
}

// Response returns the body with which the server would have reported results,
// one for each of r's operations. It adds waiting, unless that is zero.
func (r Request) Response(account syntax.DID, results []Result, waiting Waiting) ([]byte, error) {
	type view struct {
		Type string `json:"$type,omitempty"`
		Result
		Text   *string `json:"text,omitzero"`
		Facets []any   `json:"facets,omitzero"`
		Sender object  `json:"sender,omitzero"`
	}
	views := make([]view, len(r.Ops))
	for i, op := range r.Ops {
		if op.Action == Message {
			record := op.decode()
			views[i] = view{Text: new(member[string](record, "text")), Facets: member[[]any](record, "facets"), Sender: object{"did": account}}
		}
		if op.Action != Delete {
			views[i].Result = results[i]
		}
		if r.Route == ApplyWrites {
			views[i].Type = writeTypes[op.Action] + "Result"
		}
	}
	var body struct {
		view
		Results []view  `json:"results,omitzero"`
		Items   []view  `json:"items,omitzero"`
		Waiting Waiting `json:"bskyguard,omitzero"`
	}
	body.Waiting = waiting
	switch r.Route {
	case ApplyWrites:
		body.Results = views
	case SendMessageBatch:
		body.Items = views
	default:
		body.view = views[0]
	}
	return json.Marshal(body, json.Deterministic(true))
}

// Harmless returns the procedures that put nothing in front of another person.
func Harmless() []string {
	return []string{
		"com.atproto.server.createAccount",
		"com.atproto.server.createSession",
		"com.atproto.server.deleteSession",
		"com.atproto.server.refreshSession",

		"com.atproto.repo.uploadBlob",
		"app.bsky.video.abortUpload",
		"app.bsky.video.finishUpload",
		"app.bsky.video.startUpload",
		"app.bsky.video.uploadPart",
		"app.bsky.video.uploadVideo",

		"app.bsky.actor.putPreferences",
		"app.bsky.bookmark.createBookmark",
		"app.bsky.bookmark.deleteBookmark",
		"app.bsky.draft.createDraft",
		"app.bsky.draft.deleteDraft",
		"app.bsky.draft.updateDraft",
		"app.bsky.graph.muteActor",
		"app.bsky.graph.muteActorList",
		"app.bsky.graph.muteThread",
		"app.bsky.graph.unmuteActor",
		"app.bsky.graph.unmuteActorList",
		"app.bsky.graph.unmuteThread",
		"app.bsky.notification.putActivitySubscription",
		"app.bsky.notification.putPreferences",
		"app.bsky.notification.putPreferencesV2",
		"app.bsky.notification.registerPush",
		"app.bsky.notification.unregisterPush",
		"app.bsky.notification.updateSeen",
		"chat.bsky.convo.acceptConvo",
		"chat.bsky.convo.deleteMessageForSelf",
		"chat.bsky.convo.muteConvo",
		"chat.bsky.convo.unmuteConvo",
		"chat.bsky.convo.updateAllRead",
		"chat.bsky.convo.updateRead",
		"chat.bsky.group.updateJoinRequestsRead",
		"chat.bsky.notification.putPreferences",
	}
}
