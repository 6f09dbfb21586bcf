package picture_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/picture"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// render prints the size and a hash of the pixels of an image as displayed. It
// uses sharp, as the AppView's image server does.
const render = `
import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import sharp from 'sharp'

const { data, info } = await sharp(readFileSync(0)).rotate().raw().toBuffer({ resolveWithObject: true })
console.log(info.width + 'x' + info.height, createHash('sha256').update(data).digest('hex'))
`

func TestAPhotoLooksTheSameToTheAppViewsDecoder(t *testing.T) {
	shown := func(file []byte) string {
		node := testbed.Node(t, render)
		node.Stdin, node.Stderr = bytes.NewReader(file), t.Output()
		out, err := node.Output()
		require.NoError(t, err)
		return string(out)
	}
	for _, name := range []string{"sideways.jpg", "sideways.png", "sideways.webp"} {
		got, err := picture.Prepare(sample(t, name), picture.MaxBytes)
		require.NoError(t, err)
		want := shown(sample(t, name))
		assert.Equal(t, want, shown(got.Data), name)
		assert.Equal(t, strings.Fields(want)[0], fmt.Sprintf("%dx%d", got.Width, got.Height), name)
	}
}
