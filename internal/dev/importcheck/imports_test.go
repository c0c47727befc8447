// Package importcheck tests the shape of the code: which way its imports run, what a program links
// when it imports one of the packages, and that code in the docs is cut from examples.
package importcheck

import (
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/gormshard/gormshard/"

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	const (
		redis  = "github.com/redis/"
		binlog = "github.com/go-mysql-org/"
		wire   = "github.com/google/wire"
		gorm   = "gorm.io/"
	)
	for pkg, forbidden := range map[string][]string{
		"shard":                 {redis, binlog, wire, module + "repo", module + "internal/dev/devserver"},
		"repo":                  {redis, binlog, wire},
		"shard/shardwire":       {redis, binlog},
		"shard/split":           {gorm, core + "plan"},
		"shard/internal/router": {gorm},
		"shard/internal/engine": {core + "cluster", module + "internal/sqlpool"},
		"idsource/mysqlid":      {gorm, redis},
		"idsource/redisid":      {gorm},
		"idsource/snowflake":    {gorm, redis},
		"idsource/idsourcetest": {gorm, redis},
	} {
		for _, linked := range linkedBy(t, pkg) {
			for _, prefix := range forbidden {
				if strings.HasPrefix(linked, prefix) {
					t.Errorf("%s links %s", pkg, linked)
				}
			}
		}
	}
}

func TestIDSourceLinksOnlyTheStandardLibrary(t *testing.T) {
	for _, linked := range linkedBy(t, "idsource") {
		ownHelper := strings.HasPrefix(linked, module) && strings.Contains(linked, "/internal/")
		if linked != module+"idsource" && !ownHelper {
			t.Errorf("idsource links %s", linked)
		}
	}
}

// linkedBy returns pkg and all that it imports from outside the standard library.
func linkedBy(t *testing.T, pkg string) []string {
	t.Helper()
	return strings.Fields(goList(t, "{{if not .Standard}}{{.ImportPath}}{{end}}", module+pkg))
}

// goList describes the packages of a pattern, and all that they import.
func goList(t *testing.T, format, pattern string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", format, pattern)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list %s: %v\n%s", pattern, err, &stderr)
	}
	return string(output)
}
