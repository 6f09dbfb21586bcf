package mockpds_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	posts       = "app.bsky.feed.post"
	likes       = "app.bsky.feed.like"
	reposts     = "app.bsky.feed.repost"
	follows     = "app.bsky.graph.follow"
	blocks      = "app.bsky.graph.block"
	profiles    = "app.bsky.actor.profile"
	threadGates = "app.bsky.feed.threadgate"
	postGates   = "app.bsky.feed.postgate"
	notes       = "test.agent.note"

	ok           = "200"
	invalid      = "400 InvalidRequest"
	invalidSwap  = "400 InvalidSwap"
	invalidToken = "400 InvalidToken"
	notFound     = "400 RecordNotFound"
	crashed      = "500 InternalServerError"

	created   = `"createdAt":"2026-01-02T03:04:05Z"`
	someDID   = "did:plc:aaaaaaaaaaaaaaaaaaaaaaaa"
	someCID   = "bafyreidfayvfuwqa7qlnopdjiqrxzs6blmoeu4rujcjtnci5beludirz2a"
	someRef   = `{"uri":"at://` + someDID + `/app.bsky.feed.post/3jzfcijpj2z2a","cid":"` + someCID + `"}`
	hello     = `{"text":"hello",` + created + `}`
	someLike  = `{"subject":` + someRef + `,` + created + `}`
	someActor = `{"subject":"` + someDID + `",` + created + `}`
	gif       = "GIF89a\x01\x00\x01\x00\x00\x00\x00;"
)

// wireCase is a few requests to an empty repo, and the outcome of the last.
type wireCase struct {
	name  string
	want  string
	steps []request
}

func expect(name, want string, steps ...request) wireCase { return wireCase{name, want, steps} }

func repoWrite(method, collection, rkey string, more ...string) request {
	fields := []string{`"repo":"$DID"`, `"collection":"` + collection + `"`}
	if rkey != "" {
		fields = append(fields, `"rkey":"`+rkey+`"`)
	}
	return procedure("repo."+method, "{"+strings.Join(append(fields, more...), ",")+"}")
}

func create(collection, rkey, record string, more ...string) request {
	return repoWrite("createRecord", collection, rkey, append(more, `"record":`+record)...)
}

func put(collection, rkey, record string, more ...string) request {
	return repoWrite("putRecord", collection, rkey, append(more, `"record":`+record)...)
}

func remove(collection, rkey string, more ...string) request {
	return repoWrite("deleteRecord", collection, rkey, more...)
}

func apply(ops ...string) request {
	return procedure("repo.applyWrites", `{"repo":"$DID","writes":[`+strings.Join(ops, ",")+`]}`)
}

func op(kind, collection, rkey, value string) string {
	s := fmt.Sprintf(`{"$type":"com.atproto.repo.applyWrites#%s","collection":%q`, kind, collection)
	if rkey != "" {
		s += `,"rkey":"` + rkey + `"`
	}
	if value != "" {
		s += `,"value":` + value
	}
	return s + "}"
}

func get(collection, rkey string) request {
	return query("repo.getRecord", "repo=$DID&collection="+collection+"&rkey="+rkey)
}

func list(collection, more string) request {
	return query("repo.listRecords", "repo=$DID&collection="+collection+more)
}

func saying(text string) string { return `{"text":"` + text + `",` + created + `}` }

func postWith(fields string) request {
	return create(posts, "$K1", `{"text":"hello",`+created+`,`+fields+`}`)
}

func upload(mimeType, data string) request {
	return procedure("repo.uploadBlob", data).with("Content-Type", mimeType)
}

func blob(mimeType string, size int) string {
	return fmt.Sprintf(`{"$type":"blob","ref":{"$link":"$BLOB"},"mimeType":%q,"size":%d}`, mimeType, size)
}

func login(identifier, password string) request {
	return procedure("server.createSession", `{"identifier":"`+identifier+`","password":"`+password+`"}`)
}

func compressed[W io.WriteCloser](newWriter func(io.Writer) W) func(string) string {
	return func(s string) string {
		var buf bytes.Buffer
		w := newWriter(&buf)
		fmt.Fprint(w, s)
		w.Close()
		return buf.String()
	}
}

func utf16LE(s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func wireCases() []wireCase {
	return slices.Concat(readingCases(), validationCases(), writeCases(), readCases(), blobCases(), sessionCases())
}

func readingCases() []wireCase {
	post := create(posts, "$K1", hello)
	inRepo := func(repo string) request {
		return procedure("repo.createRecord", `{"repo":"`+repo+`","collection":"`+posts+`","record":`+hello+`}`)
	}
	charset := func(name string) request { return post.with("Content-Type", "application/json; charset="+name) }
	return []wireCase{
		expect("upper-case prefix", ok, post.at("/XRPC/com.atproto.repo.createRecord")),
		expect("lower-case method", ok, post.at("/xrpc/com.atproto.repo.createrecord")),
		expect("final slash", ok, post.at("/xrpc/com.atproto.repo.createRecord/")),
		expect("two final slashes", invalid, post.at("/xrpc/com.atproto.repo.createRecord//")),
		expect("two leading slashes", "404", post.at("//xrpc/com.atproto.repo.createRecord")),
		expect("escaped method", invalid, post.at("/xrpc/com.atproto.repo.create%52ecord")),
		expect("unknown method", "501 MethodNotImplemented", post.at("/xrpc/test.agent.doNothing")),
		expect("chat without the proxy header", "501 MethodNotImplemented", query("", "").at("/xrpc/chat.bsky.convo.listConvos")),
		expect("GET of a procedure", invalid, query("repo.createRecord", "")),
		expect("POST of a query", invalid, procedure("repo.getRecord", "{}")),
		expect("PUT of a procedure", invalid, request{verb: http.MethodPut, path: post.path, body: post.body}),
		expect("duplicate key", ok, create(posts, "$K1", `{"text":"first","text":"last",`+created+`}`)),
		expect("duplicate object", ok, create(posts, "$K1", hello, `"record":{"text":"first","langs":["en"]}`)),
		expect("keys that differ in case", ok, postWith(`"Text":"other"`)),
		expect("only a key in the wrong case", invalid, create(posts, "$K1", `{"Text":"hello",`+created+`}`)),
		expect("input field of another method", ok, create(posts, "$K1", hello, `"writes":1`, `"swapRecord":2`)),
		expect("gzip", ok, post.with("Content-Encoding", "gzip").encoded(compressed(gzip.NewWriter))),
		expect("deflate", ok, post.with("Content-Encoding", "deflate").encoded(compressed(zlib.NewWriter))),
		expect("false gzip", "400 Error", post.with("Content-Encoding", "gzip")),
		expect("unknown encoding", "415 UnsupportedMediaTypeError", post.with("Content-Encoding", "zip")),
		expect("utf-8 by name", ok, charset("UTF-8")),
		expect("utf-16le", ok, charset("utf-16le").encoded(utf16LE)),
		expect("utf-7", ok, create(posts, "$K1", saying("+AGgAaQ- 1+-1")).with("Content-Type", "application/json; charset=utf-7")),
		expect("latin-1", "415 UnsupportedMediaTypeError", charset("iso-8859-1")),
		expect("byte-order mark", ok, post.encoded(func(s string) string { return "\uFEFF" + s })),
		expect("invalid UTF-8", ok, create(posts, "$K1", saying("a\xffb"))),
		expect("text/plain", invalid, post.with("Content-Type", "text/plain")),
		expect("no content type", invalid, post.with("Content-Type", "")),
		expect("no body", invalid, procedure("repo.createRecord", "")),
		expect("cut JSON", "400 SyntaxError", procedure("repo.createRecord", `{"repo":`)),
		expect("JSON array", invalid, procedure("repo.createRecord", `[]`)),
		expect("text after the JSON", "400 SyntaxError", post.encoded(func(s string) string { return s + "{}" })),
		expect("large body", ok, create(notes, "a", saying(strings.Repeat("a", 900_000)))),
		expect("too large a body", "413 PayloadTooLargeError", create(notes, "a", saying(strings.Repeat("a", 1_000_000)))),
		expect("repo as a handle", ok, inRepo("$HANDLE")),
		expect("another account's repo", "401 AuthenticationRequired", inRepo("$OTHER")),
		expect("unknown repo", "403 AccountNotFound", inRepo(someDID)),
		expect("malformed repo", invalid, inRepo("no repo")),
	}
}

func validationCases() []wireCase {
	text := func(s string, n int) request { return create(posts, "$K1", saying(strings.Repeat(s, n))) }
	createdAt := func(s string) request { return create(posts, "$K1", `{"text":"a","createdAt":"`+s+`"}`) }
	facet := func(start, end int, feature string) request {
		return postWith(fmt.Sprintf(`"facets":[{"index":{"byteStart":%d,"byteEnd":%d},"features":[{"$type":"app.bsky.richtext.facet#%s}]}]`, start, end, feature))
	}
	quoteWithMedia := func(typ string) request {
		return postWith(`"embed":{"$type":"app.bsky.embed.recordWithMedia","record":{` + typ + `"record":` + someRef + `},"media":{"$type":"test.agent.embed"}}`)
	}
	replyTo := func(uri string) request {
		return postWith(`"reply":{"root":` + someRef + `,"parent":{"uri":"` + uri + `","cid":"` + someCID + `"}}`)
	}
	return []wireCase{
		expect("empty text", ok, text("", 0)),
		expect("300 letters", ok, text("a", 300)),
		expect("301 letters", invalid, text("a", 301)),
		expect("300 flags", ok, text("🇯🇵", 300)),
		expect("300 kana", ok, text("あ", 300)),
		expect("250 conjuncts in 3,000 bytes", ok, text("क्षि", 250)),
		expect("251 conjuncts in 3,012 bytes", invalid, text("क्षि", 251)),
		expect("301 letters unvalidated", ok, create(posts, "$K1", saying(strings.Repeat("a", 301)), `"validate":false`)),
		expect("nonsense unvalidated", ok, create(posts, "a", `{"text":1,"reply":"x","labels":[]}`, `"validate":false`)),
		expect("no text", invalid, create(posts, "$K1", `{`+created+`}`)),
		expect("a number for text", invalid, create(posts, "$K1", `{"text":1,`+created+`}`)),
		expect("no createdAt", invalid, create(posts, "$K1", `{"text":"a"}`)),
		expect("createdAt without a zone", invalid, createdAt("2026-01-02T03:04:05")),
		expect("createdAt with an offset", ok, createdAt("2026-01-02T03:04:05.123456+09:00")),
		expect("createdAt with minus zero", invalid, createdAt("2026-01-02T03:04:05-00:00")),
		expect("createdAt in month 13", invalid, createdAt("2026-13-02T03:04:05Z")),
		expect("right $type", ok, postWith(`"$type":"app.bsky.feed.post"`)),
		expect("wrong $type", invalid, postWith(`"$type":"app.bsky.feed.like"`)),
		expect("unknown field", ok, postWith(`"mood":{"a":[1,true,null,"<&>"]}`)),
		expect("fraction", invalid, postWith(`"mood":1.5`)),
		expect("link and bytes", ok, postWith(`"a":{"$link":"`+someCID+`"},"b":{"$bytes":"aGVsbG8h"}`)),
		expect("empty lists", ok, postWith(`"facets":[],"langs":[],"tags":[]`)),
		expect("null reply", invalid, postWith(`"reply":null`)),
		expect("3 languages", ok, postWith(`"langs":["en","ja","pt-BR"]`)),
		expect("4 languages", invalid, postWith(`"langs":["en","ja","de","fr"]`)),
		expect("malformed language", invalid, postWith(`"langs":["e n"]`)),
		expect("8 tags", ok, postWith(`"tags":["a"`+strings.Repeat(`,"a"`, 7)+`]`)),
		expect("9 tags", invalid, postWith(`"tags":["a"`+strings.Repeat(`,"a"`, 8)+`]`)),
		expect("facet beyond the text", ok, facet(2, 99, `tag","tag":"go"`)),
		expect("facet before the text", invalid, facet(-1, 2, `tag","tag":"go"`)),
		expect("mention", ok, facet(0, 2, `mention","did":"`+someDID+`"`)),
		expect("mention of a handle", invalid, facet(0, 2, `mention","did":"@gone.test"`)),
		expect("link", ok, facet(0, 2, `link","uri":"https://agent.test/a"`)),
		expect("link with letters outside ASCII", ok, facet(0, 2, `link","uri":"https://bücher.test/wiki/東京–กรุงเทพ"`)),
		expect("link with a wide space", invalid, facet(0, 2, `link","uri":"https://agent.test/a\u3000b"`)),
		expect("link with an upper-case scheme", ok, facet(0, 2, `link","uri":"HTTPS://agent.test"`)),
		expect("link without a host", invalid, facet(0, 2, `link","uri":"https:///a"`)),
		expect("link without a scheme", invalid, facet(0, 2, `link","uri":"agent.test"`)),
		expect("unknown feature", ok, facet(0, 2, `bold"`)),
		expect("reply to a handle", ok, replyTo("at://gone.test/app.bsky.feed.post/3jzfcijpj2z2a")),
		expect("reply to a web address", invalid, replyTo("https://agent.test/a")),
		expect("reply without a root", invalid, postWith(`"reply":{"parent":`+someRef+`}`)),
		expect("quote", ok, postWith(`"embed":{"$type":"app.bsky.embed.record","record":`+someRef+`}`)),
		expect("quote with a malformed CID", invalid, postWith(`"embed":{"$type":"app.bsky.embed.record","record":{"uri":"at://gone.test","cid":"notacidatall"}}`)),
		expect("link card", ok, postWith(`"embed":{"$type":"app.bsky.embed.external","external":{"uri":"https://agent.test","title":"","description":""}}`)),
		expect("link card without a title", invalid, postWith(`"embed":{"$type":"app.bsky.embed.external","external":{"uri":"https://agent.test"}}`)),
		expect("quote with media and an empty $type", invalid, quoteWithMedia(`"$type":"",`)),
		expect("quote with media and a wrong $type", invalid, quoteWithMedia(`"$type":"test.agent.embed",`)),
		expect("quote with media and no $type", ok, quoteWithMedia("")),
		expect("reference with a wrong $type", invalid, create(likes, "$K1", strings.Replace(someLike, `{"uri"`, `{"$type":"test.agent.ref","uri"`, 1))),
		expect("unknown embed", ok, postWith(`"embed":{"$type":"test.agent.embed","record":1}`)),
		expect("embed without a type", invalid, postWith(`"embed":{"record":`+someRef+`}`)),
		expect("post key that is no TID", invalid, create(posts, "first", hello)),
		expect("malformed key", invalid, create(notes, "a b", hello)),
		expect("malformed collection", invalid, create("notes", "a", hello)),
		expect("unknown lexicon", ok, create(notes, "a", `{}`)),
		expect("unknown lexicon validated", invalid, create(notes, "a", `{}`, `"validate":true`)),
		expect("a string for a record", invalid, create(notes, "a", `"hello"`)),
		expect("like of a DID", invalid, create(likes, "$K1", someActor)),
		expect("follow of a handle", invalid, create(follows, "$K1", `{"subject":"gone.test",`+created+`}`)),
		expect("bot profile", ok, put(profiles, "self", `{"labels":{"$type":"com.atproto.label.defs#selfLabels","values":[{"val":"bot"}]}}`)),
		expect("second profile", invalid, put(profiles, "other", `{}`)),
		expect("profile without a key", invalid, create(profiles, "", `{}`)),
		expect("long display name", invalid, put(profiles, "self", `{"displayName":"`+strings.Repeat("a", 65)+`"}`)),
		expect("thread gate", ok, create(threadGates, "$K1", `{"post":"at://gone.test/app.bsky.feed.post/a","allow":[],`+created+`}`)),
		expect("post gate without a post", invalid, create(postGates, "$K1", `{`+created+`}`)),
	}
}

func writeCases() []wireCase {
	post, other := create(posts, "$K1", hello), saying("other")
	laterLike := strings.Replace(someLike, "2026", "2027", 1)
	wrongRecord, wrongCommit := `"swapRecord":"`+someCID+`"`, `"swapCommit":"`+someCID+`"`
	creates := func(n int) request { return apply(slices.Repeat([]string{op("create", notes, "", hello)}, n)...) }
	return []wireCase{
		expect("create without a key", ok, create(posts, "", hello)),
		expect("create twice", crashed, post, post),
		expect("create over another", crashed, post, create(posts, "$K1", other)),
		expect("create again after a delete", ok, post, remove(posts, "$K1"), post),
		expect("create at the current commit", ok, post, create(posts, "$K2", hello, `"swapCommit":"$COMMIT"`)),
		expect("create at another commit", invalidSwap, create(posts, "$K1", hello, wrongCommit)),
		expect("put creates", ok, put(posts, "$K1", hello)),
		expect("put replaces", ok, post, put(posts, "$K1", other)),
		expect("put of the same", ok, post, put(posts, "$K1", hello)),
		expect("put where none may be", ok, put(posts, "$K1", hello, `"swapRecord":null`)),
		expect("put where none may be, but is", invalidSwap, post, put(posts, "$K1", other, `"swapRecord":null`)),
		expect("put of the same where none may be", ok, post, put(posts, "$K1", hello, `"swapRecord":null`)),
		expect("put over the current CID", ok, post, put(posts, "$K1", other, `"swapRecord":"$CID"`)),
		expect("put over another CID", invalidSwap, post, put(posts, "$K1", other, wrongRecord)),
		expect("put over a CID of nothing", invalidSwap, put(posts, "$K1", other, wrongRecord)),
		expect("put without a key", invalid, put(posts, "", hello)),
		expect("delete of nothing", ok, remove(posts, "$K1", wrongRecord, wrongCommit)),
		expect("delete of the current CID", ok, post, remove(posts, "$K1", `"swapRecord":"$CID"`)),
		expect("delete of another CID", invalidSwap, post, remove(posts, "$K1", wrongRecord)),
		expect("delete at another commit", invalidSwap, post, remove(posts, "$K1", wrongCommit)),
		expect("second like", notFound, create(likes, "$K1", someLike), create(likes, "$K2", laterLike), get(likes, "$K1")),
		expect("second repost", notFound, create(reposts, "$K1", someLike), create(reposts, "$K2", laterLike), get(reposts, "$K1")),
		expect("second follow", notFound, create(follows, "$K1", someActor), create(follows, "$K2", someActor), get(follows, "$K1")),
		expect("second block", notFound, create(blocks, "$K1", someActor), create(blocks, "$K2", someActor), get(blocks, "$K1")),
		expect("second like by put", ok, create(likes, "$K1", someLike), put(likes, "$K2", laterLike), get(likes, "$K1")),
		expect("second like by applyWrites", ok, create(likes, "$K1", someLike), apply(op("create", likes, "$K2", laterLike)), get(likes, "$K1")),
		expect("second like unvalidated", ok, create(likes, "$K1", someLike), create(likes, "$K2", laterLike, `"validate":false`), get(likes, "$K1")),
		expect("same like, same key", ok, create(likes, "$K1", someLike), create(likes, "$K1", someLike), get(likes, "$K1")),
		expect("same like, later key", ok, create(likes, "$K1", someLike), create(likes, "$K2", someLike), get(likes, "$K2")),
		expect("same like, older key", notFound, create(likes, "$K2", someLike), create(likes, "$K1", someLike), get(likes, "$K1")),
		expect("apply nothing", ok, apply()),
		expect("apply all three", ok, post, create(posts, "$K2", saying("two")),
			apply(op("update", posts, "$K1", other), op("delete", posts, "$K2", ""), op("create", posts, "$K3", saying("three")))),
		expect("apply 200", ok, creates(200)),
		expect("apply 201", invalid, creates(201)),
		expect("apply with one invalid", invalid, apply(op("create", posts, "$K1", hello), op("create", posts, "$K2", `{}`))),
		expect("apply with one that exists", crashed, post, apply(op("create", posts, "$K2", other), op("create", posts, "$K1", other))),
		expect("apply one key twice", crashed, apply(op("create", posts, "$K1", hello), op("create", posts, "$K1", other))),
		expect("apply an update of nothing", crashed, apply(op("update", posts, "$K1", hello))),
		expect("apply a delete of nothing", crashed, apply(op("delete", posts, "$K1", ""))),
		expect("apply a delete, then a create", ok, post, apply(op("delete", posts, "$K1", ""), op("create", posts, "$K1", other))),
		expect("apply an unknown operation", invalid, apply(op("move", posts, "$K1", hello))),
		expect("apply without a value", invalid, apply(op("create", posts, "$K1", ""))),
	}
}

func readCases() []wireCase {
	post := create(posts, "$K1", hello)
	three := apply(op("create", posts, "$K2", saying("2")), op("create", posts, "$K3", saying("3")), op("create", posts, "$K1", saying("1")))
	resolve := func(handle string) request { return query("identity.resolveHandle", "handle="+handle) }
	return []wireCase{
		expect("get without a token", ok, post, get(posts, "$K1").with("Authorization", "")),
		expect("get with a bad token", ok, post, get(posts, "$K1").as("junk")),
		expect("get by handle", ok, post, query("repo.getRecord", "repo=$HANDLE&collection="+posts+"&rkey=$K1")),
		expect("get the current CID", ok, post, get(posts, "$K1&cid=$CID")),
		expect("get another CID", notFound, post, get(posts, "$K1&cid="+someCID)),
		expect("get with an empty CID", ok, post, get(posts, "$K1&cid=")),
		expect("get nothing", notFound, get(posts, "$K1")),
		expect("get a deleted record", notFound, post, remove(posts, "$K1"), get(posts, "$K1")),
		expect("get from an unknown repo", invalid, query("repo.getRecord", "repo="+someDID+"&collection="+posts+"&rkey=a")),
		expect("get without a key", invalid, get(posts, "")),
		expect("get two keys", invalid, get(posts, "a&rkey=b")),
		expect("list nothing", ok, list(posts, "")),
		expect("list a page", ok, three, list(posts, "&limit=2")),
		expect("list from a cursor", ok, three, list(posts, "&cursor=$K2")),
		expect("list in reverse", ok, three, list(posts, "&reverse=true&cursor=$K1")),
		expect("list past the end", ok, three, list(posts, "&cursor=$K1")),
		expect("list 0", invalid, list(posts, "&limit=0")),
		expect("list 101", invalid, list(posts, "&limit=101")),
		expect("list an unknown repo", invalid, query("repo.listRecords", "repo="+someDID+"&collection="+posts)),
		expect("describe an unknown repo", "400 RepoNotFound", query("repo.describeRepo", "repo="+someDID)),
		expect("resolve", ok, resolve("$HANDLE")),
		expect("resolve in upper case", ok, resolve("A$NAME.TEST")),
		expect("resolve nobody", "400 HandleNotFound", resolve("gone.test")),
		expect("resolve with an at sign", invalid, resolve("@$HANDLE")),
	}
}

func blobCases() []wireCase {
	// Each case uploads its own bytes: $K1 is 13 characters that no other has.
	picture, size := upload("image/gif", gif+"$K1"), len(gif)+13
	show := func(blob string) request {
		return postWith(`"embed":{"$type":"app.bsky.embed.images","images":[{"alt":"","image":` + blob + `}]}`)
	}
	padded := func(size int) request { return upload("image/gif", gif+"$K1"+strings.Repeat("a", size-len(gif)-13)) }
	images := func(n int, ratio string) string {
		image := `{"alt":"A dot","image":` + blob("image/gif", size) + `,"aspectRatio":` + ratio + `}`
		return `{"$type":"app.bsky.embed.images","images":[` + image + strings.Repeat(","+image, n-1) + `]}`
	}
	card := func(size int) request {
		return postWith(`"embed":{"$type":"app.bsky.embed.external","external":{"uri":"https://agent.test/東京","title":"","description":"","thumb":` + blob("image/gif", size) + `}}`)
	}
	gallery := func(more string) request {
		return postWith(`"embed":{"$type":"app.bsky.embed.gallery","items":[{"$type":"app.bsky.embed.gallery#image","alt":"","image":` + blob("image/gif", size) + more + `}]}`)
	}
	const square = `{"width":1,"height":1}`
	download := query("sync.getBlob", "did=$DID&cid=$BLOB")
	return []wireCase{
		expect("upload text", ok, upload("text/plain", "hello")),
		expect("upload under a false type", ok, upload("image/png", gif+"$K1")),
		expect("upload under any type", ok, upload("*/*", gif+"$K1")),
		expect("upload with an unknown encoding", "415 UnsupportedMediaType", procedure("repo.uploadBlob", "a").with("Content-Encoding", "zip")),
		expect("upload without a type", invalid, upload("", "hello")),
		expect("upload without a token", "401 AuthMissing", procedure("repo.uploadBlob", "a").with("Authorization", "")),
		expect("download before use", invalid, picture, download),
		expect("download", ok, picture, show(blob("image/gif", size)), download),
		expect("download after the delete", invalid, picture, show(blob("image/gif", size)), remove(posts, "$K1"), download),
		expect("use after the delete", "400 BlobNotFound", picture, show(blob("image/gif", size)), remove(posts, "$K1"), show(blob("image/gif", size))),
		expect("download from an unknown repo", "400 RepoNotFound", query("sync.getBlob", "did="+someDID+"&cid="+someCID)),
		expect("use under another type", "400 InvalidMimeType", picture, show(blob("image/png", size))),
		expect("use under another size", "400 InvalidSize", picture, show(blob("image/gif", 1))),
		expect("text as an image", invalid, upload("text/plain", "$K1"), show(blob("text/plain", 13))),
		expect("4 images", ok, picture, postWith(`"embed":`+images(4, square))),
		expect("5 images", invalid, picture, postWith(`"embed":`+images(5, square))),
		expect("image without width", invalid, picture, postWith(`"embed":`+images(1, `{"width":0,"height":1}`))),
		expect("largest image", ok, padded(2_000_000), show(blob("image/gif", 2_000_000))),
		expect("too large an image", invalid, padded(2_000_001), show(blob("image/gif", 2_000_001))),
		expect("largest card picture", ok, padded(1_000_000), card(1_000_000)),
		expect("too large a card picture", invalid, padded(1_000_001), card(1_000_001)),
		expect("gallery", ok, picture, gallery(`,"aspectRatio":`+square)),
		expect("gallery without a ratio", invalid, picture, gallery("")),
		expect("quote with an image", ok, picture, postWith(`"embed":{"$type":"app.bsky.embed.recordWithMedia","record":{"record":`+someRef+`},"media":`+images(1, square)+`}`)),
		expect("legacy blob as an image", invalid, picture, show(`{"cid":"$BLOB","mimeType":"image/gif"}`)),
		expect("legacy blob unvalidated", invalid, picture, create(notes, "a", `{"file":{"cid":"$BLOB","mimeType":"image/gif"}}`, `"validate":false`)),
		expect("legacy blob", invalid, picture, create(notes, "a", `{"file":{"cid":"$BLOB","mimeType":"image/gif"}}`)),
	}
}

func sessionCases() []wireCase {
	session, refresh, logout := query("server.getSession", ""), procedure("server.refreshSession", ""), procedure("server.deleteSession", "")
	fresh := login("$HANDLE", "$PASSWORD")
	signUp := func(fields string) request {
		return procedure("server.createAccount", "{"+fields+"}").with("Authorization", "")
	}
	return []wireCase{
		expect("log in by handle", ok, fresh),
		expect("log in by DID", ok, login("$DID", "$PASSWORD")),
		expect("log in by email", ok, login("A$NAME@agent.test", "$PASSWORD")),
		expect("wrong password", "401 AuthenticationRequired", login("$HANDLE", "wrong")),
		expect("unknown account", "401 AuthenticationRequired", login("gone.test", "wrong")),
		expect("no password", invalid, procedure("server.createSession", `{"identifier":"$HANDLE"}`)),
		expect("session", ok, session),
		expect("no token", "401 AuthMissing", session.with("Authorization", "")),
		expect("bad token", invalidToken, session.as("junk")),
		expect("refresh token as access token", invalidToken, session.as("$REFRESH")),
		expect("access token as refresh token", invalidToken, refresh),
		expect("refresh", ok, refresh.as("$REFRESH"), session),
		expect("refresh with a body", invalid, procedure("server.refreshSession", "{}").as("$REFRESH")),
		expect("refresh twice with one token", ok, refresh.as("$REFRESH"), refresh.as("$OLDREFRESH")),
		expect("refresh after logout", "400 ExpiredToken", fresh, logout.as("$REFRESH"), refresh.as("$REFRESH")),
		expect("access after logout", ok, fresh, logout.as("$REFRESH"), session),
		expect("write without a token", "401 AuthMissing", create(posts, "$K1", `{}`).with("Authorization", "")),
		expect("handle taken", invalid, signUp(`"handle":"$HANDLE","email":"c$NAME@agent.test","password":"$PASSWORD"`)),
		expect("email taken", invalid, signUp(`"handle":"c$NAME.test","email":"a$NAME@agent.test","password":"$PASSWORD"`)),
		expect("no email", invalid, signUp(`"handle":"c$NAME.test","password":"$PASSWORD"`)),
		expect("malformed handle", invalid, signUp(`"handle":"c","email":"c$NAME@agent.test","password":"$PASSWORD"`)),
	}
}
