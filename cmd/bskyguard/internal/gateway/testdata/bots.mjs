// Two bots that know nothing of approval. Each does what its library's manual
// shows, catches no error, and prints the addresses that it was given.
import assert from 'node:assert/strict'
import { AtpAgent } from '@atproto/api'

const [library, service, identifier, password, uri, cid] = process.argv.slice(2)
const question = { uri, cid }
const strong = ({ uri, cid }) => ({ uri, cid })

async function official() {
  const agent = new AtpAgent({ service })
  await agent.login({ identifier, password })

  await agent.like(uri, cid)
  await agent.post({ text: 'There is oolong today.', reply: { root: question, parent: question } })

  const root = strong(await agent.post({ text: '1/3 The new harvest has arrived.' }))
  const rkey = root.uri.split('/').pop()
  const draft = await agent.getPost({ repo: agent.did, rkey })
  assert.equal(draft.cid, root.cid)
  const second = await agent.post({ text: '2/3 It was picked in April.', reply: { root, parent: strong(draft) } })
  await agent.post({ text: '3/3 Come and taste.', reply: { root, parent: strong(second) } })
  await agent.app.bsky.feed.threadgate.create({ repo: agent.did, rkey }, { post: root.uri, allow: [], createdAt: new Date().toISOString() })

  const news = strong(await agent.post({ text: 'We open at nine from Monday.' }))
  await agent.like(news.uri, news.cid)
  await agent.upsertProfile((profile) => ({ ...profile, pinnedPost: news }))

  await agent.deletePost((await agent.post({ text: 'Posted by mistake.' })).uri)
  return { thread: root.uri, news: news.uri }
}

async function skyware() {
  const { Bot } = await import(process.env.REFERENCE_SKYWARE)
  const bot = new Bot({ service, emitEvents: false })
  await bot.login({ identifier, password })

  const asked = await bot.getPost(uri)
  await asked.like()
  await asked.reply({ text: 'There is oolong today.' })

  const text = Array.from({ length: 22 }, (_, n) => `Tea number ${n + 1} is back in stock.`).join(' ')
  const root = await bot.post({ text, threadgate: {} }, { splitLongPost: true })

  const news = await bot.post({ text: 'We open at nine from Monday.' })
  await news.like()
  const profile = await bot.agent.get('com.atproto.repo.getRecord', { params: { repo: bot.profile.did, collection: 'app.bsky.actor.profile', rkey: 'self' } })
  await bot.putRecord('app.bsky.actor.profile', { ...profile.data.value, pinnedPost: strong(news) }, 'self')

  await (await bot.post({ text: 'Posted by mistake.' })).delete()
  return { thread: root.uri, news: news.uri }
}

console.log(JSON.stringify(await { official, skyware }[library]()))
process.exit()
