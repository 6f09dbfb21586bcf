package gateway_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// blobIn returns the blob of an answer to uploadBlob, and its CID.
func blobIn(t *testing.T, uploaded answer) (blob, id string) {
	t.Helper()
	require.Equal(t, "200", uploaded.String(), uploaded.body)
	var out struct{ Blob json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(uploaded.body), &out))
	return string(out.Blob), regexp.MustCompile(`bafkrei\w+`).FindString(uploaded.body)
}

func TestAPhotoLosesItsPositionOnTheWay(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, _ := signUp(t, hosts)
		a := s.serve()
		upload := func(name string) answer {
			file, err := os.ReadFile("../../../../internal/picture/testdata/" + name)
			require.NoError(t, err)
			return a.do(http.MethodPost, uploadBlob, bytes.NewReader(file), "Content-Type", "application/octet-stream")
		}
		blob, id := blobIn(t, upload("sideways.jpg"))
		is(t, "200", a.post(createRecord, a.postBody("Our oolong.", `"embed":{"$type":"app.bsky.embed.images","images":[{"alt":"A tin","image":`+blob+`}]}`)))
		published := a.get("com.atproto.sync.getBlob?did=" + a.did + "&cid=" + id)
		assert.Contains(t, published.body, "ICC_PROFILE")
		assert.NotContains(t, published.body, "PRIVATE")

		video := upload("located.mp4")
		is(t, "400 GuardRefused", video)
		assert.Contains(t, video.Message, "GPS position")
	})
}

// serveVideos starts a gateway under approval whose PDS takes a file of any size,
// and counts the whole ones that arrive.
func serveVideos(t *testing.T) (*shop, *agent, *atomic.Int64) {
	s, arrived := newShop(t), new(atomic.Int64)
	s.behind(map[string]http.HandlerFunc{uploadBlob: func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		size, err := io.Copy(sum, r.Body)
		if err != nil {
			return
		}
		arrived.Add(1)
		digest, _ := multihash.Encode(sum.Sum(nil), multihash.SHA2_256)
		fmt.Fprintf(w, `{"blob":{"$type":"blob","ref":{"$link":%q},"mimeType":"video/mp4","size":%d}}`, cid.NewCidV1(cid.Raw, digest), size)
	}})
	s.Env = []string{"GOGC="}
	return s, s.serve(policy(t, approveAll)), arrived
}

// uploadVideo sends bytes that differ for each n. They take the most memory that
// an upload can, since they begin like a JPEG and have no Content-Length.
func (a *agent) uploadVideo(n byte, size int64) answer {
	file := io.MultiReader(strings.NewReader("\xff\xd8"), rand.NewChaCha8([32]byte{n}))
	return a.do(http.MethodPost, uploadBlob, io.LimitReader(file, size), "Content-Type", "video/mp4")
}

// staysSmall checks the most memory that the gateway's process has had.
func (a *agent) staysSmall() {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", a.Process.Pid))
	build, _ := debug.ReadBuildInfo()
	if err != nil || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		a.t.Log("memory is measured only on Linux, without the race detector")
		return
	}
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(a.t, err)
	megabytes := kilobytes * 1024 / 1e6
	a.t.Logf("peak memory: %d MB", megabytes)
	assert.Less(a.t, megabytes, 150)
}

// To fill the quota takes half a gigabyte, so that is done only with BSKYGUARD_TEST_LARGE=1.
func TestUploadsAtOnceAreKeptWithinTheQuotaAndNotInMemory(t *testing.T) {
	size, room := int64(90<<20), 5
	if os.Getenv("BSKYGUARD_TEST_LARGE") == "" {
		size, room = 1<<20, 8
	}
	s, a, arrived := serveVideos(t)
	answers := make([]answer, 8)
	var uploads sync.WaitGroup
	for n := range answers {
		uploads.Go(func() { answers[n] = a.uploadVideo(byte(n), size) })
	}
	uploads.Wait()
	require.EqualValues(t, room, arrived.Load())

	var batch string
	for n, got := range answers {
		if got.status != http.StatusOK {
			is(t, "429 RateLimitExceeded", got)
			assert.Contains(t, got.Message, "512 MiB for each account")
			continue
		}
		blob, _ := blobIn(t, got)
		batch = waits(t, a.post(createRecord, a.postBody(fmt.Sprint("Oolong, film ", n), `"embed":{"$type":"app.bsky.embed.video","alt":"Tea","video":`+blob+`}`)))
	}
	if room < len(answers) {
		is(t, "429 RateLimitExceeded", a.uploadVideo(8, size))
	}
	is(t, "200", a.post(uploadBlob, "what is small still fits", "Content-Type", "text/plain"))

	require.NoError(t, s.owner().Approve(inTime(t), batch, "owner"))
	eventually(t, "the approved video is uploaded again", func() bool { return arrived.Load() >= int64(room)+2 })
	a.staysSmall()
}
