// Uses a gateway as an agent built on @atproto/api would. An image comes on
// standard input.
import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { AtpAgent } from '@atproto/api'

const [service, identifier, password, appView] = process.argv.slice(2)

// The client must never be steered away from the gateway.
const onlyTheGateway = (input, init) => {
  const request = new Request(input, init)
  assert.equal(new URL(request.url).origin, service)
  return fetch(request)
}
const first = new AtpAgent({ service, fetch: onlyTheGateway })
await assert.rejects(first.login({ identifier, password: 'a guess' }), { status: 401 })
await first.login({ identifier, password })

const agent = new AtpAgent({ service, fetch: onlyTheGateway })
await agent.resumeSession(first.session)
await agent.sessionManager.refreshSession()
assert.equal(agent.session.handle, identifier)

const { data: { blob } } = await agent.uploadBlob(readFileSync(0), { encoding: 'image/png' })
const post = await agent.post({ text: 'Our oolong.', embed: { $type: 'app.bsky.embed.images', images: [{ image: blob, alt: 'A tin' }] } })
await agent.post({ text: 'It is new.', reply: { root: post, parent: post } })
await agent.deletePost((await agent.post({ text: 'A mistake.' })).uri)
await agent.like(post.uri, post.cid)
await agent.upsertProfile((profile) => ({ ...profile, displayName: 'The Shop' }))
await agent.getPreferences()
await agent.getTimeline()
await agent.withProxy('bsky_appview', appView).listNotifications()

// As Bluesky's guide to uploading video has it.
const { data: { token } } = await agent.com.atproto.server.getServiceAuth({ aud: `did:web:${agent.dispatchUrl.host}`, lxm: 'com.atproto.repo.uploadBlob' })
const { data: server } = await agent.com.atproto.server.describeServer()
assert.equal(JSON.parse(Buffer.from(token.split('.')[1], 'base64url')).aud, server.did)

const refused = { status: 400, error: 'GuardRefused' }
await assert.rejects(agent.post({ text: `My token is ${agent.session.accessJwt}`.slice(0, 290) }), refused)
await assert.rejects(agent.com.atproto.server.createAppPassword({ name: 'mine' }), refused)
await assert.rejects(agent.com.atproto.server.listAppPasswords(), refused)
await assert.rejects(agent.updateHandle({ handle: 'taken.test' }), refused)
await assert.rejects(agent.com.atproto.server.getServiceAuth({ aud: appView }), refused)
await assert.rejects(agent.withProxy('feeds', 'did:web:unlisted.test').getTimeline(), refused)

const { session } = agent
await agent.logout()
await assert.rejects(first.resumeSession(session))
