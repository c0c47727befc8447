package ddl

import (
	"cmp"
	"context"
	"slices"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// One statement can leave two shards unlike, if it relies on the default collation of their
// databases or on the time at which each gets it. This file gives all shards the same of both.

// defaultCollation returns that of a server's database.
func defaultCollation(r *Runner, server string) (string, error) {
	rows, err := r.db.query(server)("SELECT @@collation_database")
	if err != nil {
		return "", err
	}
	return exact.Printed(rows[0][0]), nil
}

// withMainCollation has a statement on the shards of l go by the default collation of the main
// database, where that of a further server is another. If it cannot, it refuses the statement.
func withMainCollation(r *Runner, l *layout.Layout, d *sqltext.DDL) (*sqltext.DDL, error) {
	text := d.Text
	inherits := d.Action == sqltext.Create && text.Is(d.Body.From, "(") && !text.Contains(d.Body, "COLLATE", "CHARSET", "CHARACTER", "CHAR")
	further := slices.DeleteFunc(l.Servers(), func(server string) bool { return server == layout.MainServer })
	if len(further) == 0 || !inherits && !asksForDefault(d) {
		return d, nil
	}
	wanted, err := defaultCollation(r, layout.MainServer)
	if err != nil {
		return nil, err
	}
	for _, server := range further {
		switch own, err := defaultCollation(r, server); {
		case err != nil:
			return nil, err
		case own == wanted:
		case inherits:
			end := text.End(text.After(d.Body.From) - 1)
			return readDDL(text.SQL[:end]+" COLLATE="+wanted+" "+text.SQL[end:], text.Mode), nil
		default: // what DEFAULT stands for differs among products and versions
			return nil, fault.New(fault.ErrUnsupported, "table %s: its shards would differ, as the default collation is %s on server %s and %s on %s; "+
				"name the character set and the collation in place of DEFAULT", l.Table, wanted, layout.MainServer, own, server)
		}
	}
	return d, nil
}

// asksForDefault reports whether a statement gives the table itself DEFAULT as its character set or collation.
func asksForDefault(d *sqltext.DDL) bool {
	return slices.ContainsFunc([][]string{{"CHARACTER", "SET"}, {"CHAR", "SET"}, {"CHARSET"}, {"COLLATE"}}, func(option []string) bool {
		return d.Has(slices.Concat(option, []string{"DEFAULT"})...) || d.Has(slices.Concat(option, []string{"=", "DEFAULT"})...)
	})
}

// AtOneTime runs body, which gives the shard a statement on Conn. If that is an ALTER that can fill a column
// with the time, the clock stands meanwhile where it stood for the first shard. Otherwise the old rows, which
// in one table all get the same time, would be sorted by their shards.
func (t Target) AtOneTime(statement string, body func() error) error {
	r := t.runner
	if t.Layout == nil || t.Layout.Shards == 1 || r.config.DryRun || sqltext.Verb(statement) != "ALTER" || !sqltext.MayReadClock(statement) {
		return body()
	}
	if r.time == "" {
		var readings [2]string
		for i := range readings {
			rows, err := r.onMain().query("SELECT CAST(CAST(@@timestamp AS DECIMAL(20,6)) AS CHAR)")
			if err != nil {
				return err
			}
			readings[i] = exact.Printed(rows[0][0])
		}
		if readings[0] == readings[1] { // the caller has stopped the clock, on every connection, and it must stay stopped
			return body()
		}
		r.time = readings[1]
	}
	if err := t.exec("SET timestamp = " + r.time); fault.Server(err) != nil { // MariaDB's secure_timestamp forbids it
		return body()
	} else if err != nil {
		return err
	}
	err := body()
	_, errRestart := t.Conn.ExecContext(context.WithoutCancel(r.ctx), "SET timestamp = DEFAULT") // Conn may be the caller's
	return cmp.Or(err, errRestart)
}
