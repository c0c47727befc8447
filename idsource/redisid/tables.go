package redisid

import (
	"slices"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/internal/idhook"
)

// Tables implements idsource.Storer with those of the durable source.
func (c *Counter) Tables(name string) []idsource.Table { return tablesOf(c.cache.durable, name) }

// Tables implements idsource.Storer with those of the durable source and of the Claims.
func (q *Queue) Tables(name string) []idsource.Table {
	return slices.Concat(tablesOf(q.cache.durable, name), tablesOf(q.claims, name))
}

func tablesOf[S any](holder S, name string) []idsource.Table {
	if storer, ok := idhook.Ability[idsource.Storer](holder); ok {
		return storer.Tables(name)
	}
	return nil
}
