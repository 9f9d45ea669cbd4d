package wire_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var stablePackages = []string{"client", "wire", "webhook", "mnssign"}

func TestStablePackagesHandOutOnlyWhatTheManualCallsStable(t *testing.T) {
	manual, err := os.ReadFile("../../docs/go-client.md")
	require.NoError(t, err)
	_, promise, found := strings.Cut(string(manual), "## What is stable\n")
	require.True(t, found)
	promise, _, _ = strings.Cut(promise, "\n## ")

	var handedOut []string
	for _, name := range stablePackages {
		assert.Contains(t, promise, "`pkg/"+name+"`")
		paths, err := filepath.Glob("../" + name + "/*.go")
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, source := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			file, err := parser.ParseFile(token.NewFileSet(), source, nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			for _, foreign := range unstableNamesIn(file) {
				assert.Contains(t, promise, "`"+foreign+"`", "%s hands it out", source)
				handedOut = append(handedOut, foreign)
			}
		}
	}
	assert.Contains(t, handedOut, "model.Code", "the search finds what is known to be there")
}

// unstableNamesIn returns what a file's exported declarations name from kurir's other packages. It
// includes the exported methods and fields of unexported types, which embedding can promote.
func unstableNamesIn(file *ast.File) (names []string) {
	unstable := map[string]bool{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		inside, ours := strings.CutPrefix(imported, "github.com/kurir-mq/kurir/")
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		unstable[name] = ours && !slices.Contains(stablePackages, strings.TrimPrefix(inside, "pkg/"))
	}
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Name.IsExported() {
				ast.Inspect(node.Type, visit)
			}
			return false
		case *ast.ValueSpec:
			return slices.ContainsFunc(node.Names, (*ast.Ident).IsExported)
		case *ast.StructType:
			for _, field := range node.Fields.List {
				if field.Names == nil || slices.ContainsFunc(field.Names, (*ast.Ident).IsExported) {
					ast.Inspect(field.Type, visit)
				}
			}
			return false
		case *ast.SelectorExpr:
			if from, is := node.X.(*ast.Ident); is && unstable[from.Name] {
				names = append(names, from.Name+"."+node.Sel.Name)
			}
		}
		return true
	}
	ast.Inspect(file, visit)
	return names
}
