package mockpds

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	stdjson "encoding/json"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
)

// The largest bodies, in bytes after decompression.
const (
	maxJSON  = 150 << 10
	maxWrite = 1_000_000
	maxBlob  = 5 << 20
)

// readInput reads a JSON body as the reference does, which is not as
// encoding/json does: keys match in case, and a repeated key replaces the first.
func (c *call) readInput() error {
	if c.route.input == nil {
		if len(c.body) > 0 && !c.route.binary {
			return invalid("%s takes no body", c.nsid)
		}
		return nil
	}
	mediaType, params, _ := mime.ParseMediaType(c.header.Get("Content-Type"))
	if mediaType != "application/json" || len(c.body) == 0 {
		return invalid("%s takes a body of type application/json", c.nsid)
	}
	body, err := c.inflate(cmp.Or(c.route.maxBody, maxJSON))
	if err == nil {
		body, err = toUTF8(body, params["charset"])
	}
	if e, ok := errors.AsType[*xrpcError](err); ok {
		// The reference's JSON reader names its errors after JavaScript classes.
		return &xrpcError{e.status, e.name + "Error", e.message}
	} else if err != nil {
		return badRequest("Error", "decoding the body: %v", err)
	}
	var input any
	if err := stdjson.Unmarshal(body, &input); err != nil {
		return badRequest("SyntaxError", "the body is not JSON")
	}
	if err := c.route.input.check(input); err != nil {
		return invalid("invalid input: %v", err)
	}
	c.input = input.(map[string]any)
	maps.DeleteFunc(c.input, func(name string, _ any) bool { return c.route.input[name] == nil && c.route.input[name+"?"] == nil })
	return nil
}

// withInput hands a handler the checked input as its own type.
func withInput[In any](handle func(*call, In) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		in, err := convert[In](c.input)
		if err != nil {
			return nil, invalid("invalid input: %v", err)
		}
		return handle(c, in)
	}
}

// convert reads the JSON form of v as a T.
func convert[T any](v any) (out T, err error) {
	data, err := json.Marshal(v)
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(data, &out)
	return out, err
}

func (c *call) inflate(limit int) ([]byte, error) {
	var r io.Reader = bytes.NewReader(c.body)
	var err error
	switch encoding := strings.ToLower(c.header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		r, err = gzip.NewReader(r)
	case "deflate":
		r, err = zlib.NewReader(r)
	default:
		return nil, unsupported("content encoding " + encoding)
	}
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(body) > limit {
		return nil, &xrpcError{http.StatusRequestEntityTooLarge, "PayloadTooLarge", "the body is too large"}
	}
	return body, nil
}

func toUTF8(body []byte, charset string) ([]byte, error) {
	switch strings.ToLower(charset) {
	case "", "utf-8":
		return unicode.UTF8BOM.NewDecoder().Bytes(body)
	case "utf-16", "utf-16le":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(body)
	case "utf-16be":
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Bytes(body)
	case "utf-7":
		return fromUTF7(body), nil
	default:
		return nil, unsupported("charset " + charset)
	}
}

// fromUTF7 decodes RFC 2152: a plus sign opens a run of UTF-16 in base64.
func fromUTF7(body []byte) []byte {
	return regexp.MustCompile(`\+[A-Za-z0-9+/]*-?`).ReplaceAllFunc(body, func(run []byte) []byte {
		if string(run) == "+-" {
			return run[:1]
		}
		// A malformed run yields the units before the damage.
		units, _ := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimSuffix(run[1:], []byte("-")))
		text, _ := toUTF8(units[:len(units)&^1], "utf-16be")
		return text
	})
}

func unsupported(what string) error {
	return &xrpcError{http.StatusUnsupportedMediaType, "UnsupportedMediaType", "unsupported " + what}
}
