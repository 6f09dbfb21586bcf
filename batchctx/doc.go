// Package batchctx describes what an agent wants to write and what guards see
// of it. It does no I/O.
//
// An agent builds an [Item] for each write, with [Post], [Reply], [Thread],
// [Repost], [Message], [Record], [Put] or [Delete]. Methods such as
// [Item.WithImage] and [Item.WithQuote] add to a post, and [Split] makes a thread
// of a long text. Package guardedxrpc seals items into a [Batch], and [NewContext]
// carries the batch to the transport, which lets through only the writes that it
// holds.
//
// A [Guard] judges the items as [Write] values, with the help of [Facts], and
// answers with a [Result]. The built-in ones are in package guards.
package batchctx
