// Package api holds the exported API to baseline.txt, which has a line for each promise.
package api

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/issuerdiscovery/issuer-discovery"

var update = flag.Bool("update", false, "add new lines to baseline.txt; it removes none")

func TestTheExportedAPIMatchesTheBaseline(t *testing.T) {
	committed, err := os.ReadFile("baseline.txt")
	if err != nil {
		t.Fatal(err)
	}
	baseline := strings.FieldsFunc(string(committed), func(r rune) bool { return r == '\n' || r == '\r' })
	current := exportedAPI(t)
	for _, line := range baseline {
		if !slices.Contains(current, line) {
			t.Errorf("this breaks programs that use: %s", line)
		}
	}
	for _, line := range current {
		switch {
		case strings.Contains(line, "internal/"):
			t.Errorf("this exposes an internal type: %s", line)
		case !slices.Contains(baseline, line) && !*update:
			t.Errorf("this is a new promise; unexport it, or run make generate: %s", line)
		}
	}
	if *update && !t.Failed() {
		if err := os.WriteFile("baseline.txt", []byte(strings.Join(current, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func exportedAPI(t *testing.T) []string {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}}={{.Export}}", module+"/pkg/...")
	list.Stderr = os.Stderr
	listed, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line := range strings.Lines(string(listed)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(file) }).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, promise := range promises(object) {
					lines = append(lines, strings.TrimPrefix(path, module+"/")+": "+promise)
				}
			}
		}
	}
	return slices.Sorted(slices.Values(lines))
}

func promises(object types.Object) []string {
	qualify := func(other *types.Package) string {
		if other == object.Pkg() {
			return ""
		}
		return strings.TrimPrefix(other.Path(), module+"/")
	}
	switch object := object.(type) {
	case *types.Const:
		return []string{types.ObjectString(object, qualify) + " = " + object.Val().ExactString()}
	case *types.Func:
		return []string{"func " + object.Name() + signature(object, qualify)}
	case *types.TypeName:
		return typePromises(object, qualify)
	}
	return []string{types.ObjectString(object, qualify)}
}

func typePromises(object *types.TypeName, qualify types.Qualifier) []string {
	var promises []string
	name := "type " + object.Name()
	switch underlying := object.Type().Underlying().(type) {
	case *types.Interface:
		// One line has them all, since a further method breaks every implementation.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name()+signature(method, qualify))
		}
		return []string{name + " interface { " + strings.Join(methods, "; ") + " }"}
	case *types.Struct:
		promises = append(promises, name+" struct")
		for i := range underlying.NumFields() {
			if field := underlying.Field(i); field.Exported() {
				fieldType := types.TypeString(field.Type(), qualify)
				promises = append(promises, strings.TrimSpace(fmt.Sprintf("%s struct, %s %s %s", name, field.Name(), fieldType, underlying.Tag(i))))
			}
		}
		if types.Comparable(underlying) && types.NewMethodSet(object.Type()).Len() == types.NewMethodSet(types.NewPointer(object.Type())).Len() {
			promises = append(promises, name+" is comparable")
		}
	default:
		promises = append(promises, name+" "+types.TypeString(underlying, qualify))
	}
	for selection := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method, ok := selection.Obj().(*types.Func); ok && method.Exported() {
			receiver := types.TypeString(method.Signature().Recv().Type(), qualify)
			promises = append(promises, fmt.Sprintf("method (%s) %s%s", receiver, method.Name(), signature(method, qualify)))
		}
	}
	return promises
}

// signature leaves out the parameters' names, which no caller depends on.
func signature(function *types.Func, qualify types.Qualifier) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for variable := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
		}
		return types.NewTuple(variables...)
	}
	s := function.Signature()
	bare := types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	return strings.TrimPrefix(types.TypeString(bare, qualify), "func")
}
