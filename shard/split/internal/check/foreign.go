package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// foreignKeys names each one that would be lost: a key of the member that cannot hold within a
// shard, and a key to it from a table outside the job, which would stay with the old table.
func foreignKeys(ctx context.Context, s *Subject, f *Finding) error {
	for _, l := range s.Family.LinksOf(s.Member) {
		problem := l.Problem()
		if l.Database == "" && l.Parent.Schema == nil {
			problem = "that table does not exist"
		}
		if problem != "" {
			f.fail("%s from %s to %s cannot hold: %s; %s; %sto do without it, %s",
				l.Key.Name, l.Child.Name, l.Parent.Name, problem, loss(l), remedy(l), s.dropAdvice(l.Child, "", l.Key.Name))
		}
	}
	return keysAround(ctx, s, f)
}

// keysAround checks the cascades that reach the member, and the keys that refer to it.
func keysAround(ctx context.Context, s *Subject, f *Finding) error {
	if !s.Offline {
		if err := s.cascades(ctx, s.Member, map[*family.Table]bool{}, f); err != nil {
			return err
		}
	}
	for _, on := range table.Servers(s.Sources) {
		references, err := on.References(ctx)
		if err != nil {
			return err
		}
		for _, r := range references {
			if !s.isSource(on, r.Parent) {
				continue
			}
			if err := s.referrer(ctx, on, r, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// referrer refuses a foreign key to a source, unless its child moves too.
func (s *Subject) referrer(ctx context.Context, on *server.Server, r server.Reference, f *Finding) error {
	if !on.Facts.SameName(r.Database, on.Database()) {
		f.fail("%s from %s.%s would stay with the old table, and so check nothing; a table of another database cannot move with it; to do without it, %s",
			r.Name, r.Database, r.Child, s.dropAdvice(&family.Table{Name: r.Child}, r.Database, r.Name))
		return nil
	}
	if s.Family.Owner(on, r.Child) != nil {
		return nil
	}
	name, placed, shard := s.Family.Logical(on, r.Child)
	definition, err := table.Part{Server: on, Name: r.Child}.Definition(ctx)
	if err != nil {
		return err
	}
	child, logical := &family.Table{Name: name, From: placed}, definition.Logical(placed, shard).ForeignKeys()
	for i, stored := range definition.ForeignKeys() {
		if stored.Key.Name != r.Name {
			continue
		}
		l := &family.Link{Key: logical[i].Key, Child: child, Parent: s.Member}
		keep := "to keep it, add " + name + " to the command; "
		if placed == nil && s.Member.To == nil {
			keep = "you can add it again afterwards; "
		}
		failure := fmt.Sprintf("%s from %s to %s would stay with the old table; %s; %sto do without it, %s",
			l.Key.Name, name, s.Member.Name, loss(l), keep, s.dropAdvice(child, "", l.Key.Name))
		if !slices.Contains(f.Failures, failure) { // each shard of a child has the key
			f.Failures = append(f.Failures, failure)
		}
	}
	return nil
}

// loss says what a foreign key does.
func loss(l *family.Link) string {
	child, parent := l.Child.Name, l.Parent.Name
	lost := fmt.Sprintf("without it, a row of %s could refer to a missing row of %s", child, parent)
	for _, event := range [][2]string{{"deleting", l.Key.OnDelete}, {"changing the key of", l.Key.OnUpdate}} {
		switch event[1] {
		case "SET NULL":
			lost += fmt.Sprintf(", and %s one would not set %s to NULL", event[0], strings.Join(l.Key.Columns, ", "))
		case "CASCADE":
			lost += fmt.Sprintf(", and %s one would not cascade to %s", event[0], child)
		}
	}
	return lost
}

// remedy says how a link that cannot hold might, or is empty.
func remedy(l *family.Link) string {
	child, parent := l.Child, l.Parent
	holdsWith := func(child, parent *layout.Layout) bool { return l.Key.Problem(child, parent) == "" }
	switch {
	case parent.Schema == nil:
		return ""
	case parent.Member == nil && (child.To == nil || parent.To != nil && holdsWith(child.From, parent.To)):
		return "to keep it, add " + parent.Name + " to the command; "
	case parent.Member == nil && parent.To == nil:
		onMain := *child.To
		onMain.On = []string{layout.MainServer}
		if !holdsWith(&onMain, nil) {
			return ""
		}
		if family.Position(l.Key.Columns, child.To.Key) >= 0 {
			return "to keep it, add " + parent.Name + " to the command, or use --on main; "
		}
		return "to keep it, use --on main; "
	case child == parent || parent.To == nil:
		return ""
	}
	key := parent.To.Key
	if at := family.Position(l.Key.References, key); at < 0 {
		return fmt.Sprintf("to keep it, give both tables the key %s, and make that part of the foreign key; ", key)
	} else if column := l.Key.Columns[at]; !strings.EqualFold(column, child.To.Key) {
		return fmt.Sprintf("to keep it, give %s the key %s, in the code or with --key %[1]s=%[2]s; ", child.Name, column)
	}
	return ""
}

// dropAdvice says how to drop a foreign key. The database is empty for the child's own.
func (s *Subject) dropAdvice(child *family.Table, database, name string) string {
	const tag = `tag the association gorm:"constraint:-" and run `
	drop := sqltext.Quote(child.Name) + " DROP FOREIGN KEY " + sqltext.Quote(name)
	if child.From != nil {
		return tag + "through the plugin, or through shardctl ddl: ALTER TABLE " + drop
	}
	return tag + "ALTER TABLE " + sqltext.Quote(cmp.Or(database, s.Fleet.Main.Database())) + "." + drop
}

// cascades needs the binlog to name the parents whose changes can reach a table, as it does not name the rows that they change.
func (s *Subject) cascades(ctx context.Context, child *family.Table, seen map[*family.Table]bool, f *Finding) error {
	seen[child] = true
	for _, l := range s.Family.LinksOf(child) {
		if !l.Acts() || l.Database == "" && l.Parent.Schema == nil {
			continue
		}
		obstacle, err := s.cascadeObstacle(ctx, l)
		if err != nil {
			return err
		}
		if obstacle != "" {
			f.fail("what %s does to %s cannot be followed in the binlog: %s", l.Key.Name, child.Name, obstacle)
		} else if l.Parent.Member == nil && !seen[l.Parent] {
			if err := s.cascades(ctx, l.Parent, seen, f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Subject) cascadeObstacle(ctx context.Context, l *family.Link) (string, error) {
	switch {
	case l.Database != "":
		return l.Parent.Name + " is in another database; use --offline", nil
	case l.Parent.Member == nil && l.Child.Member != nil && l.Rewrites(l.Child.Schema.Primary) && s.Family.Rewritten(l):
		return "it changes the primary key when another cascade changes " + l.Parent.Name + "; add that table to the command, or use --offline", nil
	}
	inPrimaryKey := true
	for _, name := range l.Key.References {
		if c := l.Parent.Schema.Column(name); !binlog.CanRead(c) {
			return fmt.Sprintf("%s of %s is a %s; use --offline", c.Name, l.Parent.Name, c.Kind), nil
		}
		inPrimaryKey = inPrimaryKey && family.Position(l.Parent.Schema.Primary, name) >= 0
	}
	for _, on := range table.Servers(l.Parent.Sources) {
		settings, err := on.Record(ctx, "SELECT @@GLOBAL.binlog_row_image AS image")
		if err != nil {
			return "", err
		}
		if !inPrimaryKey && settings["image"] == "MINIMAL" {
			return "server " + on.Name + " logs only primary keys; use --offline, or let the application reconnect after you run SET GLOBAL binlog_row_image = 'FULL'", nil
		}
	}
	return "", nil
}
