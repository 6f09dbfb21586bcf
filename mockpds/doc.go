// Package mockpds is an in-process Bluesky PDS for tests. It keeps state, so a
// test seeds a story, runs the real agent, and asserts what was stored:
//
//	pds := mockpds.New(t)
//	agent := pds.Account("agent.test")
//	pds.Account("reader.test").Reply(agent.Post("Ask me anything."), "Why Go?")
//
//	runAgent(agent.Client())
//
//	posts := agent.Posts()
//
// There are three ways in. [New] listens on loopback for the length of a test.
// [NewServer] opens no socket and is used as an [net/http.RoundTripper] or
// through [Server.Responder], for agents whose host is hard-coded. [Listen]
// serves other processes.
//
// Sessions, records, blobs and rate limits answer with the statuses, error
// names and CIDs of Bluesky's reference PDS, quirks included. Posts, threads
// and profiles follow its AppView, which hides what a gate or a block shuts out.
// Chat follows the lexicons. Every other method answers 501.
// [Server.Requests] lists what arrived, and [Server.Inject] makes it go wrong.
//
// Every method is safe for concurrent use.
package mockpds
