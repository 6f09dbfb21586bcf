package batchctx_test

import (
	"fmt"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

func ExampleItem_WithImage() {
	var jpeg []byte // as os.ReadFile returns it
	photo := batchctx.Post("Fresh today: example.com/menu #bakery").
		WithImage(jpeg, "Six rye loaves on a rack").
		WithLangs("en")
	_ = photo // Hand it to Send or Seal.
}

func ExampleItem_Split() {
	story := strings.Repeat("Read https://example.com/a/very/long/path/to/the/recipe first. ", 10)
	thread := batchctx.Post(story).WithShortLinks().WithLangs("en").Split()
	fmt.Println(len(thread), "posts, or", len(batchctx.Split("", story)), "with the links in full")
	// Output: 2 posts, or 3 with the links in full
}
