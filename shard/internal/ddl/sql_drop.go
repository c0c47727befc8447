package ddl

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/exact"
	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// dropAll is DROP TABLE. MySQL drops all of a list or none. MariaDB drops those that it can, in their order.
func dropAll(r *Runner, d *sqltext.DDL) error {
	const notUnique, unknownTable = 1066, 1051
	listed := lists.Map(d.Tables, func(ref sqltext.TableRef) string { return ref.Name })
	if !slices.ContainsFunc(listed, func(table string) bool { return r.Entry(table).State != "" }) {
		return ErrPlain
	}
	var doomed, missing []string
	var refusal error
	for i, table := range listed {
		if slices.ContainsFunc(listed[:i], func(other string) bool { return r.sameName(table, other) }) {
			return fault.AsServer(notUnique, "42000", "Not unique table/alias: '%s'", table)
		}
		exists, err := tableExists(r, table)
		if err != nil {
			return err
		} else if !exists {
			missing = append(missing, table)
			continue
		}
		gone := listed
		if r.config.Mode.MariaDB {
			gone = append(slices.Clone(doomed), table)
		}
		if err := checkUnreferenced(r, table, gone); fault.Server(err) != nil {
			refusal = cmp.Or(refusal, err)
		} else if err != nil {
			return err
		} else {
			doomed = append(doomed, table)
		}
	}
	// After an interruption the first tables of the list are gone already.
	resumed := slices.ContainsFunc(listed, func(table string) bool { return r.Entry(table).State == catalog.Dropping })
	if len(missing) > 0 && !d.Optional && !resumed {
		rows, err := r.onMain().query("SELECT DATABASE()")
		if err != nil {
			return err
		}
		database := exact.Printed(rows[0][0]) + "."
		refusal = fault.AsServer(unknownTable, "42S02", "Unknown table '%s'", database+strings.Join(missing, ","+database))
	}
	if refusal != nil && !r.config.Mode.MariaDB {
		return refusal
	}
	return cmp.Or(dropTogether(r, doomed), refusal)
}

// dropTogether marks every sharded table before it drops any, and drops those last. So a second attempt knows itself.
func dropTogether(r *Runner, tables []string) error {
	var plain, sharded []string
	for _, table := range tables {
		l, _ := r.Layout(table) // tableExists has had its error
		if l == nil {
			plain = append(plain, table)
		} else if err := r.config.Cluster.VerifyServers(r.ctx, l); err != nil {
			return err
		} else {
			sharded = append(sharded, table)
		}
	}
	for _, table := range sharded {
		if err := r.store(r.Entry(table).Layout, catalog.Dropping); err != nil {
			return err
		}
	}
	for _, table := range append(plain, sharded...) {
		if err := r.Drop(table); err != nil {
			return err
		}
	}
	return nil
}

// tableExists is true of a sharded table in any state, and of a plain one.
func tableExists(r *Runner, table string) (bool, error) {
	if l, err := r.Layout(table); l != nil || err != nil {
		return true, err
	}
	exists, errNames := schema.ReadNames(r.onMain().query)
	isView, errView := schema.IsView(r.onMain().query, table)
	return exists(table) && !isView, cmp.Or(errNames, errView)
}

// checkUnreferenced gives the server's error for a table that a foreign key refers to, unless that goes with it.
func checkUnreferenced(r *Runner, table string, gone []string) error {
	const referencedInMySQL, referencedInMariaDB = 3730, 1451
	if checked, err := checksForeignKeys(r); err != nil || !checked || r.Entry(table).State == catalog.Dropping {
		return err
	}
	first, err := r.Target(r.Entry(table).Layout, 0) // every child has a shard beside it
	if err != nil {
		return err
	}
	referrers, err := schema.ReadReferrers(first.query, first.Physical(table))
	for _, key := range referrers {
		child := first.logical(key.Table)
		if !key.Elsewhere && slices.ContainsFunc(gone, func(name string) bool { return r.sameName(name, child) }) {
			continue
		}
		if r.config.Mode.MariaDB {
			return fault.AsServer(referencedInMariaDB, "23000", "Cannot delete or update a parent row: a foreign key constraint fails")
		}
		name := key.Name
		if l := r.Entry(child).Layout; l != nil {
			name = logicalConstraint(l, key)
		}
		return fault.AsServer(referencedInMySQL, "HY000", "Cannot drop table '%s' referenced by a foreign key constraint '%s' on table '%s'.", table, name, child)
	}
	return err
}

func logicalConstraint(child *layout.Layout, key schema.ForeignKeyName) string {
	shard := Target{Layout: child, Shard: max(slices.Index(child.Names(), key.Table), 0)}
	return strings.Trim(shard.logicalText("'"+key.Name+"'"), "'")
}
