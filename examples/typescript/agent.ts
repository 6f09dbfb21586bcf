// Answers everyone who mentioned the account or replied to it. It is an ordinary
// @atproto/api program: only its service and its password are the gateway's.
//
//   npm install
//   SERVICE=http://127.0.0.1:2590 IDENTIFIER=shop.example.com PASSWORD=… npm start
import { AtpAgent, XRPCError, type AppBskyFeedPost, type AppBskyNotificationListNotifications } from '@atproto/api'

type Notification = AppBskyNotificationListNotifications.Notification

const { SERVICE, IDENTIFIER, PASSWORD } = process.env
if (!SERVICE || !IDENTIFIER || !PASSWORD) {
  console.error('Set SERVICE, IDENTIFIER and PASSWORD. "bskyguard serve --demo" prints all three.')
  process.exit(2)
}

const agent = new AtpAgent({ service: SERVICE })
await agent.login({ identifier: IDENTIFIER, password: PASSWORD })

// These refusals say that the post is to get no further answer, however it is worded.
const needsNoAnswer = /^(known bot|opt-out|reach|once per parent|repeat|seal: item 1 is rejected):/

// Returns the unread mentions and replies, oldest first.
async function unread(): Promise<Notification[]> {
  const { count } = (await agent.countUnreadNotifications({ priority: false })).data
  if (count === 0) return []
  const found: Notification[] = []
  let cursor: string | undefined
  let neverLooked: boolean | undefined
  do {
    const { data } = await agent.listNotifications({ priority: false, cursor })
    // Until an account has looked once, the AppView calls all but the newest read.
    neverLooked ??= data.seenAt === data.notifications[0]?.indexedAt
    const fresh = data.notifications.filter((n) => neverLooked || !n.isRead)
    found.push(...fresh.filter((n) => n.reason === 'mention' || n.reason === 'reply'))
    cursor = fresh.length === data.notifications.length ? data.cursor : undefined
  } while (cursor)
  return found.reverse()
}

// Returns whether the notification is dealt with.
async function answer({ uri, cid, author, record }: Notification): Promise<boolean> {
  const parent = { uri, cid }
  const root = (record as AppBskyFeedPost.Record).reply?.root ?? parent
  // A real agent would ask its model here.
  const text = `${author.handle}, we have your question and will look into it.`
  try {
    const post = await agent.post({ text, reply: { root, parent } })
    console.log(`${author.handle}: sent as ${post.uri}`)
    return true
  } catch (err) {
    if (!(err instanceof XRPCError)) throw err
    if (err.error === 'AwaitingApproval') {
      console.log(`${author.handle}: waits for the owner`) // The gateway sends it once it is approved.
      return true
    }
    const refused = err.error === 'GuardRefused'
    console.log(`${author.handle}: ${refused ? 'refused' : 'failed'}: ${err.message}`) // A model can redraft from this.
    return refused && needsNoAnswer.test(err.message)
  }
}

const notifications = await unread()
const failed: Notification[] = []
for (const notification of notifications) {
  if (!(await answer(notification))) failed.push(notification)
}

// Everything before seenAt counts as read, so it must not pass the first failure.
// The next run starts there, and the guard keeps it from answering anyone twice.
const newest = notifications.at(-1)
if (failed.length > 0) {
  await agent.updateSeenNotifications(new Date(Date.parse(failed[0].indexedAt) - 1).toISOString())
  process.exitCode = 1
} else if (newest) {
  await agent.updateSeenNotifications(new Date(Date.parse(newest.indexedAt) + 1).toISOString())
}
