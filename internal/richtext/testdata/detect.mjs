// Reads a JSON array of texts, and writes the facets that @atproto/api finds in each.
import { readFileSync } from 'node:fs'
import { RichText } from '@atproto/api'

const texts = JSON.parse(readFileSync(0, 'utf8'))
const facets = texts.map((text) => {
  const rich = new RichText({ text })
  rich.detectFacetsWithoutResolution()
  return (rich.facets ?? []).map(({ index, features: [feature] }) => ({
    Start: index.byteStart,
    End: index.byteEnd,
    Link: feature.uri,
    Tag: feature.tag,
    Mention: feature.did?.toLowerCase(),
  }))
})
process.stdout.write(JSON.stringify(facets))
