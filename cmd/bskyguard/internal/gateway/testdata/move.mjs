// Takes one step in moving an account between the reference PDSes, as its owner would.
import { createHash } from 'node:crypto'
import { AtpAgent } from '@atproto/api'
import { Secp256k1Keypair } from '@atproto/crypto'
import plc from '@did-plc/lib'

const [step, home, away, directory, name] = process.argv.slice(2)
const password = `${name}-password`
const email = `${name}@example.com`
const recoveryKey = await Secp256k1Keypair.import(createHash('sha256').update(name).digest('hex'))
const first = new AtpAgent({ service: home })

if (step === 'create') {
  await first.createAccount({ handle: `${name}.home`, email, password, recoveryKey: recoveryKey.did() })
  process.exit()
}

// A plain call, since the agent would switch to the PDS in the DID document.
const { data: session } = await first.com.atproto.server.createSession({ identifier: `${name}.home`, password })
const headers = { authorization: `Bearer ${session.accessJwt}` }
if (step === 'deactivate') {
  await first.com.atproto.server.deactivateAccount({}, { headers })
  process.exit()
}

const second = new AtpAgent({ service: away })
const { data: server } = await second.com.atproto.server.describeServer()
const { data: auth } = await first.com.atproto.server.getServiceAuth({ aud: server.did, lxm: 'com.atproto.server.createAccount' }, { headers })
const { data: created } = await second.com.atproto.server.createAccount(
  { did: session.did, handle: `${name}.away`, email, password },
  { headers: { authorization: `Bearer ${auth.token}` } },
)
const there = { headers: { authorization: `Bearer ${created.accessJwt}` } }
const { data: credentials } = await second.com.atproto.identity.getRecommendedDidCredentials({}, there)
await new plc.Client(directory).updateData(session.did, recoveryKey, (last) => ({ ...last, ...credentials }))
await second.com.atproto.server.activateAccount(undefined, there)
