package check

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// needed has TRIGGER and SHOW VIEW since the server hides triggers and views from an account without them.
var needed = []string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "TRIGGER", "SHOW VIEW"}

var grantLine = regexp.MustCompile("^GRANT (.+?) ON (\\*|`(?:[^`]|``)+`)\\.\\* TO ")

// privileges reads the account's grants, which include those of its active roles.
func privileges(ctx context.Context, s *Subject, f *Finding) error {
	wanted := needed
	if len(s.Family.LinksOf(s.Member)) > 0 {
		wanted = append(slices.Clip(needed), "REFERENCES")
	}
	return requirePrivileges(ctx, slices.Concat([]table.Part{{Server: s.Fleet.Main}}, s.Sources, s.Targets), wanted, f)
}

func requirePrivileges(ctx context.Context, parts []table.Part, wanted []string, f *Finding) error {
	for _, on := range table.Servers(parts) {
		missing, err := missingOn(ctx, on, wanted)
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

func missingOn(ctx context.Context, on *server.Server, wanted []string) ([]string, error) {
	grants, err := on.Strings(ctx, "SHOW GRANTS")
	missing := slices.Clone(wanted)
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

// connections needs a few for each database that an account reaches. With fewer than the workers want, they take turns.
func connections(ctx context.Context, s *Subject, f *Finding) error {
	needed := map[[2]string]int64{}
	for _, on := range s.Fleet.All {
		limit, err := on.Record(ctx, "SELECT @@max_user_connections AS most")
		if err != nil {
			return err
		}
		account := [2]string{on.Config.Addr, on.Config.User}
		needed[account] += server.LeastConnections
		if most := limit.Int("most"); most > 0 && most < needed[account] {
			f.fail("the account may have %d connections to server %s, and a split needs %d; raise its MAX_USER_CONNECTIONS", most, on.Name, needed[account])
		}
	}
	return nil
}

// binlogSettings needs every change of a source to be logged as rows, and to be readable.
func binlogSettings(ctx context.Context, s *Subject, f *Finding) error {
	if s.Offline {
		f.warn("it is not used, so the table can be neither read nor written until the split ends")
		return nil
	}
	for _, on := range table.Servers(s.Sources) {
		if err := binlogOf(ctx, on, f); fault.Server(err) != nil {
			f.fail("%v; use --offline, or %s", err, on.GrantGlobal(ctx, "REPLICATION CLIENT, REPLICATION SLAVE"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func binlogOf(ctx context.Context, on *server.Server, f *Finding) error {
	status, err := binlog.Status(ctx, on)
	if errors.Is(err, binlog.ErrOff) {
		f.fail("it is off on server %s; restart the server with --log-bin, or use --offline", on.Name)
		return nil
	} else if err != nil {
		return err
	}
	lists := func(column string) bool { return slices.Contains(strings.Split(status[column], ","), on.Database()) }
	if lists("binlog_ignore_db") || status["binlog_do_db"] != "" && !lists("binlog_do_db") {
		f.fail("server %s leaves this database out of it; change binlog-do-db and binlog-ignore-db, or use --offline", on.Name)
	}
	settings, err := on.Record(ctx, "SELECT @@GLOBAL.binlog_format AS format")
	if err != nil {
		return err
	}
	if settings["format"] != "ROW" {
		f.fail("server %s has binlog_format=%s; use --offline, or let the application reconnect after you run SET GLOBAL binlog_format = 'ROW'", on.Name, settings["format"])
	}
	end, err := binlog.End(ctx, on)
	if err != nil {
		return err
	}
	follower, err := binlog.Follow(ctx, on, end)
	if err != nil {
		f.fail("%v; use --offline, or %s", err, on.GrantGlobal(ctx, "REPLICATION SLAVE"))
		return nil
	}
	follower.Close()
	return nil
}

const oldSeconds = 5

// oldTransactions only warns: they may be over by the cut-over, or use other tables.
func oldTransactions(ctx context.Context, s *Subject, f *Finding) error {
	for _, on := range table.Servers(s.Sources) {
		old, err := on.OldTransactions(ctx, oldSeconds)
		if err != nil {
			f.warn("%v; to see what holds a cut-over up, %s", err, on.GrantGlobal(ctx, "PROCESS"))
		} else if len(old) > 0 {
			f.warn("open on server %s: %s; one that has used the table holds the cut-over up, so let it end or KILL it", on.Name, strings.Join(old, ", "))
		}
	}
	return nil
}
