package migrate

import (
	"cmp"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// foreignKeys returns those that GORM would create on a model's table.
func (m *Migrator) foreignKeys(s subject) (keys []*schema.Constraint) {
	model := s.statement.Schema
	if model == nil || m.db.DisableForeignKeyConstraintWhenMigrating || m.db.IgnoreRelationshipsWhenMigrating {
		return nil
	}
	for _, relation := range model.Relationships.Relations {
		if key := relation.ParseConstraint(); key != nil && key.Schema == model && !relation.Field.IgnoreMigration {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b *schema.Constraint) int { return cmp.Compare(a.Name, b.Name) })
	return keys
}

// checkForeignKeys refuses a foreign key that the server could not enforce shard by shard.
func (r *run) checkForeignKeys(keys ...*schema.Constraint) error {
	for _, key := range keys {
		child, err := r.layoutOf(StoredName(key.Schema.Table))
		if err != nil {
			return err
		}
		parent, err := r.layoutOf(StoredName(key.ReferenceSchema.Table))
		if err != nil {
			return err
		}
		problem := foreignKeyProblem(key, child, parent)
		if child != nil && child.Shards > 1 && !r.router.Configured(child.Table).UniquePerShard {
			problem = cmp.Or(problem, cascadeProblem(key, child, parent))
		}
		if problem != "" {
			return fault.New(fault.ErrUnsupported, "table %s: its foreign key %s to %s cannot hold: %s; to do without it, "+
				`tag the association gorm:"constraint:-" or set DisableForeignKeyConstraintWhenMigrating`,
				key.Schema.Table, key.Name, key.ReferenceSchema.Table, problem)
		}
	}
	return nil
}

// onePlainTable places a table that is not sharded.
var onePlainTable = &layout.Layout{Shards: 1, On: []string{layout.MainServer}}

func foreignKeyProblem(key *schema.Constraint, child, parent *layout.Layout) string {
	onUpdate, onDelete := strings.ToUpper(key.OnUpdate), strings.ToUpper(key.OnDelete)
	// The key of a sharded parent cannot leave its shard, so a cascade from there is safe.
	rewrites := strings.Contains(onUpdate+onDelete, "SET") || strings.Contains(onUpdate, "CASCADE") && (parent == nil || parent.Shards == 1)
	child, parent = cmp.Or(child, onePlainTable), cmp.Or(parent, onePlainTable)
	together := parent.Shards == 1
	for i, column := range key.ForeignKeys {
		if rewrites && child.Places(StoredName(column.DBName)) {
			return "its action would change " + column.DBName + " and leave the row in the wrong shard"
		}
		ours, placed := child.PlacementOf(StoredName(column.DBName))
		theirs, alsoPlaced := parent.PlacementOf(StoredName(key.References[i].DBName))
		together = together || placed && alsoPlaced && ours.Within(theirs)
	}
	if !together {
		return "a row and the row that it refers to can be in different shards"
	}
	for shard := range child.Shards {
		if child.Server(shard) != parent.Server(shard%parent.Shards) {
			return "a row and the row that it refers to can be on different servers"
		}
	}
	return ""
}

// cascadeProblem finds an ON UPDATE that would give a global unique index values behind its lookup's back.
func cascadeProblem(key *schema.Constraint, child, parent *layout.Layout) string {
	for i, column := range key.ForeignKeys {
		fixed := parent != nil && strings.EqualFold(StoredName(key.References[i].DBName), parent.ID)
		for _, unique := range uniqueKeysOf(subject{statement: &gorm.Statement{Schema: key.Schema}}) {
			if strings.EqualFold(key.OnUpdate, "CASCADE") && !fixed && slices.Contains(unique.columns, column.DBName) && !unique.isPlacedBy(child) {
				return "ON UPDATE CASCADE would change " + column.DBName + " without the lookup of the unique index " + unique.name
			}
		}
	}
	return ""
}
