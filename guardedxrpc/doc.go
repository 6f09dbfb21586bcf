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
// # Policy and approval
//
// [WithPolicyFile] chooses the guards, and what must wait for the owner, from the
// same TOML file that the bskyguard command reads. Options such as [WithGuard] and
// [RequireApproval] do so in code.
//
// A write that needs approval is kept in the ledger as a draft, and its call
// returns [ErrAwaitingApproval]. That holds under [AutoSeal] too, so the ledger
// serves an unchanged agent as an outbox. [ResumeAll] sends what the owner has
// approved.
//
// The owner can also [Edit] a draft, [Undo] what was sent, and stop every write with
// [ledgerfile.Ledger.Pause], after which calls return [ErrPaused].
//
// # Limits
//
// The guard stops forgetful code, and a model that picks texts and targets. It
// does not stop hostile code in the same process, which holds the token.
package guardedxrpc
