// Posts a video as the official app does. The reference network has no video
// service, so this script also plays its part: storing the file with the token.
import assert from 'node:assert/strict'
import { AtpAgent } from '@atproto/api'

const [service, identifier, password, pds] = process.argv.slice(2)
const agent = new AtpAgent({ service })
await agent.login({ identifier, password })
assert.equal(agent.session.emailConfirmed, false, 'as the PDS has it')

await agent.com.atproto.server.getServiceAuth({ aud: 'did:web:video.bsky.app', lxm: 'app.bsky.video.getUploadLimits' })
const { data: auth } = await agent.com.atproto.server.getServiceAuth({
  aud: `did:web:${agent.dispatchUrl.hostname}`,
  lxm: 'com.atproto.repo.uploadBlob',
  exp: Math.floor(Date.now() / 1000) + 30 * 60,
})

const stored = await fetch(`${pds}/xrpc/com.atproto.repo.uploadBlob`, {
  method: 'POST',
  headers: { authorization: `Bearer ${auth.token}`, 'content-type': 'video/mp4' },
  body: Buffer.from('\0\0\0\x14ftypisom\0\0\0\0isom\0\0\0\x0emdatframes'),
})
const { blob, message } = await stored.json()
assert.equal(stored.status, 200, message)

await agent.post({ text: 'Pouring the oolong.', embed: { $type: 'app.bsky.embed.video', video: blob, alt: 'Tea is poured' } })
