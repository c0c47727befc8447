package split

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/layout"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// anyShard stands for the shard of an ID that does not tell it.
const anyShard = -1

// A search is for the rows with a value in a column.
type search struct {
	column string
	value  driver.Value
	shard  int
}

// Locate returns the shard of a key, with the number of rows that have the key.
func (a *Admin) Locate(ctx context.Context, name, key string) ([]Shard, error) {
	return a.locate(ctx, name, func(l *layout.Layout) (search, error) {
		slot, err := keySlot(l, key)
		if number, _ := layout.ParseInt(key); !l.TextKey {
			return search{l.Key, number.Value(), l.Shard(slot)}, err
		}
		return search{l.Key, key, l.Shard(slot)}, err
	})
}

// LocateID is like Locate for the ID of a row. If the ID does not tell, it
// searches every shard, and returns those that have it.
func (a *Admin) LocateID(ctx context.Context, name, id string) ([]Shard, error) {
	return a.locate(ctx, name, func(l *layout.Layout) (search, error) {
		number, ok := layout.ParseInt(id)
		if l.ID == "" {
			return search{}, errors.New("it has no integer ID")
		} else if !ok {
			return search{}, fmt.Errorf("%s is an integer, and %q is not", l.ID, id)
		}
		if slot, tells := l.IDSlot(number); tells {
			return search{l.ID, number.Value(), l.Shard(slot)}, nil
		}
		return search{l.ID, number.Value(), anyShard}, nil
	})
}

func keySlot(l *layout.Layout, key string) (int, error) {
	slot, ok := l.KeySlot(key)
	if !ok {
		return 0, fmt.Errorf("its key %s is an integer, and %q is not", l.Key, key)
	}
	return slot, nil
}

func (a *Admin) locate(ctx context.Context, name string, plan func(*layout.Layout) (search, error)) (found []Shard, err error) {
	err = a.with(ctx, name, func(name string, k known) error {
		l, err := k.sharded(name)
		if err != nil {
			return err
		}
		s, err := plan(l)
		if err != nil {
			return err
		}
		for shard := range l.Shards {
			if s.shard != anyShard && s.shard != shard {
				continue
			}
			on, err := a.fleet.Find(l.Server(shard))
			if err != nil {
				return err
			}
			here := Shard{Server: on.Name, Table: l.Name(shard), Exact: true}
			query := "SELECT COUNT(*) FROM " + sqltext.Quote(here.Table) + " WHERE " + sqltext.Quote(s.column) + " = ?"
			if err := on.DB.QueryRowContext(ctx, query, s.value).Scan(&here.Rows); err != nil {
				return on.Failed(err)
			}
			if s.shard != anyShard || here.Rows > 0 {
				found = append(found, here)
			}
		}
		return nil
	})
	return found, err
}
