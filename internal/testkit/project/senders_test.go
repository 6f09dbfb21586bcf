package project_test

import (
	"go/ast"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const module = "github.com/bskyguard/bskyguard/"

// sender matches whatever can put a request on the wire.
var sender = regexp.MustCompile(`^(net|crypto/tls)\.Dial|Dialer\)\.Dial` +
	`|^net/http\.Post|^\(\*net/http\.Client\)\.(Do|Post)|retryablehttp.*\.(Do|Post)` +
	`|\)\.(RoundTrip|LexDo|DoWithAuth)$|xrpc\.Client\)\.Do$|atclient\.APIClient\)\.(Do|Post)$` +
	`|/indigo/api/\w+\.(Repo(Create|Put|Delete)Record|RepoApplyWrites|RepoImportRepo|ConvoSendMessage(Batch)?)$|\.Transport\)\.post$`)

// senders is every function of the product that can, and why that is safe. A
// second way to send a write shows up as a function that is not here.
var senders = map[string]string{
	"guardedxrpc.post":    "the one way out for a guarded write",
	"guardedxrpc.deliver": "calls post for the engine, under a claim",
	"guardedxrpc.write":   "calls post with a body that an outer guard has claimed",

	"guardedxrpc.RoundTrip": "passes reads",
	"guardedxrpc.pass":      "passes what classify lets by",
	"guardedxrpc.upload":    "carries only uploadBlob, which classify lets by",
	"guardedxrpc.uploadFor": "carries only uploadBlob, which classify lets by",
	"guardedxrpc.Do":        "goes through the guarded client",
	"guardedxrpc.Upload":    "goes through the guarded client",
	"guardedxrpc.LexDo":     "goes through the guarded client",
	"guardedxrpc.Post":      "goes through the guarded client",

	"guardedxrpc.withoutRetries": "is the transport under post",

	"guardedxrpc.retryingReads": "carries only reads",
	"guardedxrpc.sign":          "carries only lookups",
	"guardedxrpc.prove":         "carries only lookups and uploads",
	"guardedxrpc.apiSession":    "carries only lookups",
	"audit.download":            "makes only a GET",
	"internal/lookup.get":       "makes only GETs",

	"cmd/bskyguard/internal/page.fetchBlob":      "makes only a GET",
	"cmd/bskyguard/internal/page.fetchThumbnail": "makes only a GET, with no credentials",

	"cmd/bskyguard/internal/gateway.ask":         "goes through the guarded client",
	"cmd/bskyguard/internal/session.signAndSend": "adds a token, and sends through the http.Client that it is given",
	"cmd/bskyguard/internal/session.ask":         "logs in, refreshes and asks about the session",
	"cmd/bskyguard/internal/session.RoundTrip":   "lies beneath the guard, and only changes the host",
}

// load returns the packages that ship: the library, the commands, and what
// they import. The mock is a server, and is left out.
func load(t *testing.T) (shipped []*packages.Package) {
	graph, err := packages.Load(&packages.Config{Dir: "../../..", Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps},
		"./guardedxrpc/...", "./batchctx/...", "./ledgerfile/...", "./cmd/...")
	require.NoError(t, err)
	var paths []string
	for p := range packages.Postorder(graph) {
		if strings.HasPrefix(p.PkgPath, module) && p.PkgPath != module+"mockpds" {
			paths = append(paths, p.PkgPath)
		}
	}
	shipped, err = packages.Load(&packages.Config{Dir: "../../..", Mode: packages.LoadSyntax}, paths...)
	require.NoError(t, err)
	require.Zero(t, packages.PrintErrors(shipped))
	return shipped
}

func TestThereIsOneWayToSendAWrite(t *testing.T) {
	found := map[string]bool{}
	for _, p := range load(t) {
		for _, file := range p.Syntax {
			for _, decl := range file.Decls {
				name := "a package-level declaration"
				if fn, ok := decl.(*ast.FuncDecl); ok {
					name = fn.Name.Name
				}
				for node := range ast.Preorder(decl) {
					id, _ := node.(*ast.Ident)
					if fn, ok := p.TypesInfo.Uses[id].(*types.Func); ok && sender.MatchString(fn.FullName()) {
						found[strings.TrimPrefix(p.PkgPath, module)+"."+name] = true
					}
				}
			}
		}
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(senders)), slices.Collect(maps.Keys(found)))
}
