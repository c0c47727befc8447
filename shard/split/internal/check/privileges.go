package check

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// needed has TRIGGER and SHOW VIEW since the server hides triggers and views from an account without them.
var needed = []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "TRIGGER", "SHOW VIEW"}

var grantLine = regexp.MustCompile("^GRANT (.+?) ON (\\*|`(?:[^`]|``)+`)\\.\\* TO ")

// privileges reads the account's grants, which include those of its active roles.
func privileges(ctx context.Context, s *Subject, f *Finding) error {
	for _, on := range table.Servers(slices.Concat([]table.Part{{Server: s.Fleet.Main}}, s.Sources, s.Targets)) {
		missing, err := missingOn(ctx, on)
		if err != nil {
			return err
		}
		account, err := on.Record(ctx, "SELECT CONCAT(@@read_only) NOT IN ('0', 'OFF') AS read_only")
		if err != nil {
			return err
		}
		if len(missing) > 0 {
			f.fail("%s", on.Grant(ctx, strings.Join(missing, ", ")))
		}
		if account.Int("read_only") == 1 {
			f.fail("server %s is read-only; give the DSN of the primary", on.Name)
		}
	}
	return nil
}

func missingOn(ctx context.Context, on *server.Server) ([]string, error) {
	grants, err := on.Strings(ctx, "SHOW GRANTS")
	missing := slices.Clone(needed)
	for _, grant := range grants {
		if parts := grantLine.FindStringSubmatch(grant); parts != nil && covers(parts[2], on.Database()) {
			granted := strings.Split(parts[1], ", ")
			missing = slices.DeleteFunc(missing, func(name string) bool { return parts[1] == "ALL PRIVILEGES" || slices.Contains(granted, name) })
		}
	}
	return missing, err
}

// A grant's database is a LIKE pattern. These apply after regexp.QuoteMeta.
var wildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*", "``", "`")

func covers(granted, database string) bool {
	if granted == "*" {
		return true
	}
	matched, _ := regexp.MatchString("(?i)^"+wildcards.Replace(regexp.QuoteMeta(granted[1:len(granted)-1]))+"$", database)
	return matched
}
