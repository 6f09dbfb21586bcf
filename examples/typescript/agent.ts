// Answers everyone who mentioned the account or replied to it. It is an ordinary
// @atproto/api program: only its service and its password are the gateway's.
//
//   npm install
//   SERVICE=http://127.0.0.1:2590 IDENTIFIER=shop.example.com PASSWORD=… npm start
import { AtpAgent, XRPCError, type AppBskyFeedPost } from '@atproto/api'

const { SERVICE, IDENTIFIER, PASSWORD } = process.env
if (!SERVICE || !IDENTIFIER || !PASSWORD) {
  console.error('Set SERVICE, IDENTIFIER and PASSWORD. "bskyguard serve --demo" prints all three.')
  process.exit(2)
}

const agent = new AtpAgent({ service: SERVICE })
await agent.login({ identifier: IDENTIFIER, password: PASSWORD })

const { data } = await agent.listNotifications()
for (const { uri, cid, author, reason, record, isRead } of data.notifications) {
  if (isRead || (reason !== 'mention' && reason !== 'reply')) continue
  const parent = { uri, cid }
  const root = (record as AppBskyFeedPost.Record).reply?.root ?? parent
  // A real agent would ask its model here.
  const text = `${author.handle}, we have your question and will look into it.`
  try {
    const post = await agent.post({ text, reply: { root, parent } })
    console.log(`${author.handle}: sent as ${post.uri}`)
  } catch (err) {
    if (err instanceof XRPCError && err.error === 'AwaitingApproval') {
      console.log(`${author.handle}: waits for the owner`) // The gateway sends it once it is approved.
    } else if (err instanceof XRPCError && err.error === 'GuardRefused') {
      console.log(`${author.handle}: refused: ${err.message}`) // A model can redraft from this.
    } else {
      throw err // The notifications stay unread, and running again is safe.
    }
  }
}
await agent.updateSeenNotifications(data.notifications[0]?.indexedAt)
