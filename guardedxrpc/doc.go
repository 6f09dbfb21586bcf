// Package guardedxrpc guards an agent's writes to Bluesky, in the HTTP
// transport under indigo's client.
//
// An existing agent changes one line, and every write passes the guards:
//
//	client := guardedxrpc.Wrap(&xrpc.Client{Host: host}, guardedxrpc.AutoSeal())
//
// An agent that has several things to say hands them over together, so that
// the guards can compare them, and gets a receipt:
//
//	client := guardedxrpc.New(&xrpc.Client{Host: host})
//	receipt, err := client.Send(ctx, batchctx.Reply(a, "…"), batchctx.Reply(b, "…"))
//
// [Seal] is the first half of [Send], for code that makes its own indigo calls.
//
// A write leaves only if it matches an item of a sealed batch and the guards
// pass it just before. It goes out once: after an unclear answer the transport
// looks at the platform before it tries again. Reads pass untouched.
//
// # Writes that wait
//
// [WithPolicyFile] chooses the guards, the house rules and what must wait, from the
// same TOML file that the bskyguard command reads. Options such as [WithGuard] and
// [RequireApproval] do so in code. [DryRun] says what would become of some items.
//
// A write that has to wait is kept in the ledger as a draft, also under [AutoSeal].
// It waits for the owner if the policy or [batchctx.Item.Ask] says so, and for its time
// because of [batchctx.Item.SendAt], a rule's delay or quiet hours. [ResumeAll] sends
// what is approved or due, and runs the guards again first. Nothing is sent in the
// background: call it now and then, or run "bskyguard serve" on the same ledger.
//
// A draft already has the address that its record will have. A later write that names
// it, such as a reply or a gate, waits for that draft and is rejected with it. Under
// waiting = "accept", a plain request that has to wait is answered as if it were stored,
// so that a bot which knows nothing of approval carries on. [Send] never answers so.
//
// The owner can also [Edit] a draft, [Answer] in the agent's place, [Undo] what was
// sent, and stop every write with [ledgerfile.Ledger.Pause].
//
// # Errors and states
//
// An error says what to do next, and a receipt has the state of each item:
//
//	Error                State              What to do
//	nil                  sent               nothing
//	ErrAwaitingApproval  awaiting_approval  resume it once the owner has approved it
//	ErrScheduled         scheduled          resume it at RefusedError.SendAt
//	ErrRefused           refused, rejected  redraft from the violations, or drop it
//	ErrRefused           expired            seal it again
//	ErrUnavailable       ready, failed      try again; nothing was sent
//	ErrOutcomeUnknown    unknown            try again; it is looked for first
//
// [ErrAwaitingApproval] and [ErrScheduled] also match [ErrRefused], so test for them
// first. [ErrPaused], [ErrTooManyWaiting] and [*HeldError] also match [ErrUnavailable].
// Any other error is the server's own answer, as indigo reports it.
//
// # Limits
//
// The guard stops forgetful code, and a model that picks texts and targets. It
// does not stop hostile code in the same process, which holds the token.
package guardedxrpc
