package unguarded

import (
	"go/ast"
	"go/token"
	"strings"
)

const directive = "//bskyguard:unguarded"

type line struct {
	file   *token.File
	number int
}

func (c *checker) lineOf(pos token.Pos) line {
	file := c.Fset.File(pos)
	return line{file, file.PositionFor(pos, false).Line}
}

func (c *checker) isExempt(n ast.Node) bool {
	return c.exempt[c.lineOf(n.Pos())]
}

// readExemptions notes the lines that file exempts. A comment after code exempts
// its own line; one that stands alone exempts the next.
func (c *checker) readExemptions(file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			words := strings.Fields(comment.Text)
			if words[0] != directive {
				continue
			}
			if len(words) == 1 {
				c.Reportf(comment.Pos(), "%s needs a reason: say why this never writes", directive)
				continue
			}
			at := c.lineOf(comment.Pos())
			if !c.hasCode(file, at) {
				at.number++
			}
			c.exempt[at] = true
		}
	}
}

func (c *checker) hasCode(file *ast.File, at line) bool {
	for n := range ast.Preorder(file) {
		switch n.(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			if c.lineOf(n.Pos()) == at || c.lineOf(n.End()) == at {
				return true
			}
		}
	}
	return false
}
