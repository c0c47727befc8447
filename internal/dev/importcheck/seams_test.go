package importcheck

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const core = module + "shard/internal/"

// layers has the packages of shard/internal from the bottom up, as docs/architecture.md draws them.
var layers = [][]string{
	{"clock", "fault", "layout", "merge", "sqltext"},
	{"schema", "telemetry", "xa"},
	{"catalog", "lookup"},
	{"cluster", "members", "plan"},
	{"deadlock", "gate", "rowset"},
	{"ddl", "vtgate"},
	{"keyspace"},
	{"engine", "health", "migrate", "names", "session"},
	{"dispatch"},
	{"router"},
}

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, strings.TrimPrefix(pkg, core)) })
}

// importsOf gives the direct imports of each package of this module that a pattern links.
func importsOf(t *testing.T, pattern string) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	for line := range strings.Lines(goList(t, `{{.ImportPath}} {{join .Imports " "}}`, pattern)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, module) {
			imports[fields[0]] = fields[1:]
		}
	}
	return imports
}

func TestImportsRunDownwards(t *testing.T) {
	for pkg, imports := range importsOf(t, core+"...") {
		if !strings.HasPrefix(pkg, core) {
			continue
		}
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, core) && layerOf(imported) >= layerOf(pkg) {
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			}
		}
	}
}

// The SQL parser and the MySQL driver's error type come in libraries that can do I/O, so only our own packages are checked.
func TestThePlannerReachesNoIO(t *testing.T) {
	reachesOut := regexp.MustCompile(`^(os|net|syscall|io/fs|log|database/sql$)`)
	for pkg, imports := range importsOf(t, core+"plan") {
		if at := slices.IndexFunc(imports, reachesOut.MatchString); at >= 0 {
			t.Errorf("plan links %s, which imports %s", pkg, imports[at])
		}
	}
}

func TestEachSeamKeepsItsKnowledge(t *testing.T) {
	owners := map[string]*regexp.Regexp{
		"shard/internal/layout": regexp.MustCompile(`%\s*[\w.]*\.(Shards|Slots)\b|MOD %d|\.On\[`),
		"shard/internal/schema": regexp.MustCompile(`information_schema\.(columns|statistics)|"SHOW (FULL COLUMNS|COLUMNS|INDEX|CREATE TABLE) (FROM )?"`),
		"shard/internal/ddl":    regexp.MustCompile(`"RENAME TABLE |"DROP TABLE |State: catalog\.Moving`),
	}
	root, found := os.DirFS("../../.."), map[string]bool{}
	err := fs.WalkDir(root, "shard", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
			return err
		}
		source := read(t, file)
		for owner, pattern := range owners {
			match := pattern.FindString(source)
			if path.Dir(file) == owner || path.Dir(file) == "shard/internal/keyspace" && owner == "shard/internal/ddl" { // its counterpart on Vitess
				found[owner] = found[owner] || match != ""
			} else if match != "" {
				t.Errorf("%s has %q, which belongs in %s", file, match, owner)
			}
		}
		return nil
	})
	for owner := range owners {
		if err != nil || !found[owner] {
			t.Errorf("the pattern of %s matches nothing there: %v", owner, err)
		}
	}
}
