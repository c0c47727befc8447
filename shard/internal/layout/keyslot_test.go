package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func TestNullHasNoSlot(t *testing.T) {
	for _, text := range []bool{false, true} {
		l := orders(layout.CRC32, 4)
		l.TextKey = text
		if slot, ok := l.KeySlot(nil); ok || slot != layout.NoSlot {
			t.Errorf("text key %t: KeySlot gives %d, %t", text, slot, ok)
		}
		if _, err := l.RowSlot(nil); err == nil {
			t.Errorf("text key %t: RowSlot gives no error", text)
		}
		for slot := layout.NoSlot; slot < l.Slots; slot++ {
			if l.InSlot(nil, slot) {
				t.Errorf("text key %t: NULL is in slot %d", text, slot)
			}
		}
	}
}

// The compiler lets a caller discard any result, and these say that there is no slot.
func TestNoCallerIgnoresThatAKeyHasNoSlot(t *testing.T) {
	files, calls := token.NewFileSet(), 0
	inspect := func(node ast.Node) bool {
		assignment, ok := node.(*ast.AssignStmt)
		if !ok || len(assignment.Lhs) != 2 || !slices.Contains([]string{"KeySlot", "KeyShard", "ValueSlot", "RowSlot"}, methodCalled(assignment.Rhs[0])) {
			return true
		}
		calls++
		if name, ok := assignment.Lhs[1].(*ast.Ident); ok && name.Name == "_" {
			t.Errorf("%s: the second result is ignored; handle it, or use InSlot", files.Position(name.Pos()))
		}
		return true
	}
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err == nil {
			ast.Inspect(file, inspect)
		}
		return err
	})
	if err != nil || calls == 0 {
		t.Fatalf("found %d calls: %v", calls, err)
	}
}

func methodCalled(expression ast.Expr) string {
	if call, ok := expression.(*ast.CallExpr); ok {
		if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
			return selector.Sel.Name
		}
	}
	return ""
}
