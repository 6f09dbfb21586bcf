package guardedxrpc_test

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/ipfs/go-cid"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// This file has the things that existing agents write, each under AutoSeal.

// requireRecords asserts all that the agent has stored in a collection.
func (s scene) requireRecords(collection string, want ...lexutil.CBOR) {
	s.Helper()
	stored := s.stored(collection)
	require.Len(s, stored, len(want))
	for i, record := range want {
		data, err := json.Marshal(&lexutil.LexiconTypeDecoder{Val: record})
		require.NoError(s, err)
		require.JSONEq(s, string(data), string(stored[i].Value))
	}
}

func TestShapeAThreadBuiltFromEachResponse(t *testing.T) {
	everyLogin(t, func(s scene) {
		client, root := s.connect(guardedxrpc.AutoSeal()), s.says(s.reader, "Tell me everything.")
		var thread []lexutil.CBOR
		parent := root
		// As separate answers to the reader, these would be padded.
		for _, length := range []int{291, 269, 239, 280} {
			p := post(prose(length))
			p.Reply = &bsky.FeedPost_ReplyRef{Root: root, Parent: parent}
			out, err := create(s.ctx, client, s.agent.DID(), p)
			require.NoError(s, err)
			parent, thread = &atproto.RepoStrongRef{Uri: out.Uri, Cid: out.Cid}, append(thread, p)
		}

		_, err := create(s.ctx, client, s.agent.DID(), reply(parent, "This takes its parent for the root."))
		requireRefusedBy(s, "well-formed", err)
		s.requireRecords(posts, thread...)
	})
}

// precompute returns a request for a whole thread under root, or for a new one
// if root is nil, and the URI and CID that each post will have.
func (s scene) precompute(root *atproto.RepoStrongRef, texts ...string) (*atproto.RepoApplyWrites_Input, []atproto.RepoStrongRef) {
	in := &atproto.RepoApplyWrites_Input{Repo: s.agent.Auth.Did}
	var refs []atproto.RepoStrongRef
	clock, parent := syntax.NewTIDClock(0), root
	for _, text := range texts {
		p, rkey := post(text), clock.Next().String()
		if parent != nil {
			p.Reply = &bsky.FeedPost_ReplyRef{Root: root, Parent: parent}
		}
		var encoded bytes.Buffer
		require.NoError(s, p.MarshalCBOR(&encoded))
		const sha256 = 0x12
		id, err := cid.V1Builder{Codec: cid.DagCBOR, MhType: sha256}.Sum(encoded.Bytes())
		require.NoError(s, err)

		parent = &atproto.RepoStrongRef{Uri: "at://" + s.agent.Auth.Did + "/" + posts + "/" + rkey, Cid: id.String()}
		if refs = append(refs, *parent); root == nil {
			root = parent
		}
		in.Writes = append(in.Writes, &atproto.RepoApplyWrites_Input_Writes_Elem{
			RepoApplyWrites_Create: &atproto.RepoApplyWrites_Create{Collection: posts, Rkey: &rkey, Value: &lexutil.LexiconTypeDecoder{Val: p}},
		})
	}
	return in, refs
}

func TestShapeAThreadPrecomputedWithItsOwnKeysAndCIDs(t *testing.T) {
	for name, fault := range map[string]testbed.Fault{"answered": testbed.Pass, "the answer lost": testbed.LoseResponse} {
		t.Run(name, func(t *testing.T) {
			everyLogin(t, func(s scene) {
				client := s.connectFaulty(func(int) testbed.Fault { return fault }, guardedxrpc.AutoSeal())
				in, want := s.precompute(nil, prose(291), prose(269), prose(239))
				out, err := atproto.RepoApplyWrites(s.ctx, client, in)
				require.NoError(s, err)

				s.markReader()
				in, _ = s.precompute(s.says(s.reader, "Go on."), "One.", "Two.")
				_, err = atproto.RepoApplyWrites(s.ctx, client, in)
				requireRefusedBy(s, "known bot", err)

				var told, stored []atproto.RepoStrongRef
				for _, r := range out.Results {
					told = append(told, atproto.RepoStrongRef{Uri: r.RepoApplyWrites_CreateResult.Uri, Cid: r.RepoApplyWrites_CreateResult.Cid})
				}
				for _, r := range s.stored(posts) {
					stored = append(stored, atproto.RepoStrongRef{Uri: r.URI, Cid: r.CID})
				}
				require.Equal(s, want, told)
				require.Equal(s, want, stored)
			})
		})
	}
}

func (s scene) uploadPicture(c lexutil.LexClient) *lexutil.LexBlob {
	var picture bytes.Buffer
	require.NoError(s, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 3))))
	if s.oauth != nil {
		// RepoUploadBlob declares the type */*, which no narrow scope allows.
		var out atproto.RepoUploadBlob_Output
		require.NoError(s, c.LexDo(s.ctx, lexutil.Procedure, "image/png", "com.atproto.repo.uploadBlob", nil, &picture, &out))
		return out.Blob
	}
	out, err := atproto.RepoUploadBlob(s.ctx, c, &picture)
	require.NoError(s, err)
	return out.Blob
}

func TestShapePicturesAndLinkCardsAreStoredAsTheyWereGiven(t *testing.T) {
	embeds := map[string]func(*lexutil.LexBlob) *bsky.FeedPost_Embed{
		"image": func(picture *lexutil.LexBlob) *bsky.FeedPost_Embed {
			return &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{
				{Image: picture, Alt: "A black rectangle", AspectRatio: &bsky.EmbedDefs_AspectRatio{Width: 4, Height: 3}},
			}}}
		},
		"link card": func(picture *lexutil.LexBlob) *bsky.FeedPost_Embed {
			return &bsky.FeedPost_Embed{EmbedExternal: &bsky.EmbedExternal{
				External: &bsky.EmbedExternal_External{Uri: "https://news.test/a?b=1&c=2", Title: "Q&A <live>", Thumb: picture},
			}}
		},
	}
	for name, embed := range embeds {
		t.Run(name, func(t *testing.T) {
			everyLogin(t, func(s scene) {
				// Only the CID that the guard computed can show that the post is there.
				client := s.connectFaulty(func(int) testbed.Fault { return testbed.LoseResponse }, guardedxrpc.AutoSeal())
				attached := embed(s.uploadPicture(s.connect(guardedxrpc.AutoSeal())))
				wordless, answer := post(""), reply(s.says(s.reader, "Show me."), "Here.")
				wordless.Embed, answer.Embed = attached, attached

				_, err := create(s.ctx, client, s.agent.DID(), wordless)
				require.NoError(s, err)
				s.markReader()
				_, err = create(s.ctx, client, s.agent.DID(), answer)
				requireRefusedBy(s, "known bot", err)
				s.requireRecords(posts, wordless)
			})
		})
	}
}

func TestShapeLikesAndFollows(t *testing.T) {
	for collection, about := range map[string]func(s scene, at string) lexutil.CBOR{
		likes: func(s scene, at string) lexutil.CBOR {
			return &bsky.FeedLike{Subject: s.says(s.reader, "Nice."), CreatedAt: at}
		},
		"app.bsky.graph.follow": func(s scene, at string) lexutil.CBOR {
			s.indexed() // The guards look up the reader, who has only just signed up.
			return &bsky.GraphFollow{Subject: s.reader.Auth.Did, CreatedAt: at}
		},
	} {
		t.Run(collection, func(t *testing.T) {
			everyLogin(t, func(s scene) {
				client, record := s.connect(guardedxrpc.AutoSeal()), about(s, "2026-01-02T03:04:05.000Z")
				out, err := create(s.ctx, client, s.agent.DID(), record)
				require.NoError(s, err)

				// With the same time it would be the stored record, and nothing would leave.
				s.markReader()
				_, err = create(s.ctx, client, s.agent.DID(), about(s, "2026-01-02T03:04:06.000Z"))
				requireRefusedBy(s, "known bot", err)
				s.requireRecords(collection, record)

				_, err = atproto.RepoDeleteRecord(s.ctx, client, &atproto.RepoDeleteRecord_Input{
					Repo: s.agent.Auth.Did, Collection: collection, Rkey: syntax.ATURI(out.Uri).RecordKey().String(),
				})
				require.NoError(s, err, "taking it back reaches nobody")
				require.Empty(s, s.stored(collection))
			})
		})
	}
}

// putProfile stores a profile in place of the one with the CID swap, or of none.
func (s scene) putProfile(c lexutil.LexClient, profile *bsky.ActorProfile, swap *string) (*atproto.RepoPutRecord_Output, error) {
	return atproto.RepoPutRecord(s.ctx, c, &atproto.RepoPutRecord_Input{
		Repo: s.agent.Auth.Did, Collection: profiles, Rkey: "self", Record: &lexutil.LexiconTypeDecoder{Val: profile}, SwapRecord: swap,
	})
}

func TestShapeProfileEdits(t *testing.T) {
	everyLogin(t, func(s scene) {
		client := s.connect(guardedxrpc.AutoSeal())
		profile := &bsky.ActorProfile{Avatar: s.uploadPicture(client)}
		var current, previous *string
		for _, status := range []string{"Awake", "Asleep", "Awake", "Asleep"} {
			profile.Description = &status
			out, err := s.putProfile(client, profile, current)
			require.NoError(s, err)
			s.requireRecords(profiles, profile)
			current, previous = &out.Cid, current
		}

		_, err := s.putProfile(client, &bsky.ActorProfile{Avatar: profile.Avatar, Description: new("Stale")}, previous)
		require.ErrorContains(s, err, "InvalidSwap", "the agent's condition reaches the PDS")

		// The ledger must take the write.
		require.NoError(s, s.ledger.Close())
		_, err = s.putProfile(client, &bsky.ActorProfile{Description: new("Unrecorded")}, current)
		requireOnly(s, err, guardedxrpc.ErrUnavailable)
		s.requireRecords(profiles, profile)
	})
}

func TestShapeABotThatLabelsItselfAndRepliesToItself(t *testing.T) {
	everyLogin(t, func(s scene) {
		client := s.connect(guardedxrpc.AutoSeal())
		_, err := s.putProfile(client, &bsky.ActorProfile{Labels: &bsky.ActorProfile_Labels{
			LabelDefs_SelfLabels: &atproto.LabelDefs_SelfLabels{Values: []*atproto.LabelDefs_SelfLabel{{Val: "bot"}}},
		}}, nil)
		require.NoError(s, err)

		first := post("Today's forecast.")
		out, err := create(s.ctx, client, s.agent.DID(), first)
		require.NoError(s, err)
		forecast := &atproto.RepoStrongRef{Uri: out.Uri, Cid: out.Cid}
		second := reply(forecast, "Rain by evening.")
		_, err = create(s.ctx, client, s.agent.DID(), second)
		require.NoError(s, err)
		s.requireRecords(posts, first, second)

		// To any other guarded agent, it is now a bot.
		s.indexed()
		_, err = create(s.ctx, s.adopt(s.reader.Client()), s.reader.DID(), reply(forecast, "Thanks."))
		requireRefusedBy(s, "known bot", err)
		answers, err := s.reader.Records(s.ctx, posts)
		require.NoError(s, err)
		require.Empty(s, answers)
	})
}

func TestShapeAFollowOfAnAccountThatATestMadeUp(t *testing.T) {
	w := newWorld(t)
	follow := &bsky.GraphFollow{Subject: "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa", CreatedAt: "2026-01-02T03:04:05Z"}
	_, err := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, follow)
	require.NoError(t, err)
	require.Len(t, w.agent.Records("app.bsky.graph.follow"), 1)
}
