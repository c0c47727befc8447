package keyspace

import (
	"context"
	"errors"
	"slices"

	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/internal/vschema"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/schema"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
	"github.com/gormshard/gormshard/shard/internal/vtgate"
)

// unfilled is the comment of a lookup's table for as long as it may lack the entries of some rows.
const unfilled = "gormshard: not filled yet"

// A reconciliation is the way from a table's stored vindexes to those that a definition of it wants.
type reconciliation struct {
	keyspace *Keyspace
	placement
	// current is the table as it is now, or nil if it does not exist yet.
	current *schema.Table
	stored  []vschema.Vindex
	// replacesPrimary is true if the table has no primary vindex, or must lose its pin.
	replacesPrimary bool
	builds          []build
	obsolete        []vschema.Vindex
	// ahead is true if the shards do not have the definition yet. New lookups are then begun, and not filled.
	ahead bool
}

// A build is a wanted lookup that is not yet complete.
type build struct {
	wanted wantedLookup
	vindex *vschema.Vindex // nil if the table lacks it
	// exists and filled tell of the lookup's own table.
	exists, filled bool
}

func (r *reconciliation) done() bool {
	return !r.replacesPrimary && r.builds == nil && r.obsolete == nil
}

// follow gives a table the vindexes that its definition wants now. The caller holds the lock.
func (k *Keyspace) follow(ctx context.Context, table string) error {
	t, err := k.describe(vtgate.AtFirstShard(ctx), table)
	if err != nil {
		return err
	} else if t == nil {
		return k.forget(ctx, table)
	}
	return k.reconcile(ctx, t, t)
}

// forget removes the lookups of a table that is gone, and its vindexes if that is allowed.
func (k *Keyspace) forget(ctx context.Context, table string) error {
	stored, err := vschema.Read(ctx, k.Gate.DB(), table)
	defer k.Gate.Forget()
	for _, v := range slices.Backward(stored) {
		if err == nil {
			err = k.remove(ctx, table, v)
		}
		if errors.Is(err, vschema.ErrLocked) { // the next table of that name then finds its vindexes, and makes their tables again
			err = k.dropLookupTable(ctx, v)
		}
	}
	return err
}

// remove takes a vindex from a table. It also drops the table of one of our lookups, unless another vindex has that.
func (k *Keyspace) remove(ctx context.Context, table string, v vschema.Vindex) error {
	db := k.Gate.DB()
	if err := vschema.Drop(ctx, db, table, v); err != nil || v.Owner == "" || !isOurs(v) {
		return err
	}
	others, err := vschema.Read(ctx, db, table)
	if err != nil || slices.ContainsFunc(others, func(other vschema.Vindex) bool { return other.Params["table"] == v.Params["table"] }) {
		return err
	}
	if err := k.dropLookupTable(ctx, v); err != nil {
		return err
	}
	return k.forget(ctx, v.Params["table"])
}

func (k *Keyspace) dropLookupTable(ctx context.Context, v vschema.Vindex) error {
	if v.Owner == "" || !isOurs(v) {
		return nil
	}
	return k.onEveryShard(ctx, k.Gate.DB(), "DROP TABLE IF EXISTS "+sqltext.Quote(v.Params["table"]))
}

// apply carries the reconciliation out. Where the VSchema cannot be changed, it returns a *lack with what that should be.
func (r *reconciliation) apply(ctx context.Context) error {
	if r.done() {
		return nil
	}
	k, name := r.keyspace, r.table.Name
	defer k.Gate.Forget()
	needsVSchema := r.replacesPrimary || r.obsolete != nil || slices.ContainsFunc(r.builds, func(b build) bool { return b.vindex == nil })
	var locked error
	if needsVSchema {
		if locked = vschema.CheckWritable(ctx, k.Gate.DB()); locked != nil && !errors.Is(locked, vschema.ErrLocked) {
			return locked
		}
	}
	if locked == nil && r.replacesPrimary {
		for _, pin := range r.stored {
			if err := vschema.Drop(ctx, k.Gate.DB(), name, pin); err != nil {
				return err
			}
		}
		if err := vschema.Add(ctx, k.Gate.DB(), name, r.primary); err != nil {
			return err
		}
	}
	for _, b := range r.builds {
		// Where somebody else adds the vindex, its table must be there first, or the owner's writes would fail meanwhile.
		if locked == nil || r.current != nil && !r.replacesPrimary {
			if err := r.makeTable(ctx, b); err != nil {
				return err
			}
		}
		if locked == nil {
			if err := r.complete(ctx, b); err != nil {
				return err
			}
		}
	}
	if locked != nil {
		return &lack{r.next()}
	}
	for _, v := range r.obsolete {
		if err := k.remove(ctx, name, v); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciliation) makeTable(ctx context.Context, b build) error {
	if b.exists {
		return nil
	}
	k, w, comment := r.keyspace, b.wanted, unfilled
	if r.current == nil {
		comment = ""
	}
	// One that has no vindex is left over from an earlier attempt, and its entries may be wrong by now.
	for _, statement := range []string{"DROP TABLE IF EXISTS " + sqltext.Quote(w.table), w.create(w.table, comment)} {
		if err := k.onEveryShard(ctx, k.Gate.DB(), statement); err != nil {
			return err
		}
	}
	return nil
}

// complete has Vitess write a lookup's entries, adds those of the rows that were there before, and only then lets it route.
func (r *reconciliation) complete(ctx context.Context, b build) error {
	k, db, name, w := r.keyspace, r.keyspace.Gate.DB(), r.table.Name, b.wanted
	writing := w.vindex(name, w.routes && r.current == nil)
	if b.vindex != nil {
		writing = *b.vindex
	} else if err := errors.Join(vschema.Add(ctx, db, w.table, w.primary()), vschema.Add(ctx, db, name, writing)); err != nil {
		return err
	}
	if r.current != nil && !b.filled {
		if r.ahead {
			return nil
		}
		err := pause.For(ctx, catalog.NoticeTime) // for every vtgate to see the vindex
		if err == nil {
			err = fill(ctx, k.Gate, r.current, r.primary, w)
		}
		if fault.Is(err, fault.DuplicateKey) {
			_ = k.remove(ctx, name, writing) // if it stays, it only refuses further duplicates
		}
		if err == nil {
			err = k.onEveryShard(ctx, db, "ALTER TABLE "+sqltext.Quote(w.table)+" COMMENT=''")
		}
		if err != nil {
			return err
		}
	}
	if !w.routes || routes(writing) || !isOurs(writing) {
		return nil
	}
	// A vindex cannot be altered. For a moment there are two, and the second finds the entry that the first has written.
	routing := w.vindex(name, true)
	routing.Type = writing.Type
	if err := vschema.Add(ctx, db, name, routing); errors.Is(err, vschema.ErrLocked) {
		return nil // the index is unique even so, and reads by it ask every shard
	} else if err != nil {
		return err
	}
	return vschema.Drop(ctx, db, name, writing)
}

// next returns the VSchema that the table and its new lookups need for the reconciliation to go on.
func (r *reconciliation) next() vschema.VSchema {
	name := r.table.Name
	vindexes := slices.DeleteFunc(slices.Clone(r.stored), func(v vschema.Vindex) bool {
		return slices.ContainsFunc(r.obsolete, func(gone vschema.Vindex) bool { return gone.Name == v.Name })
	})
	if r.replacesPrimary {
		vindexes = []vschema.Vindex{r.primary}
	}
	next := vschema.VSchema{}
	for _, b := range r.builds {
		if w := b.wanted; b.vindex == nil {
			vindexes = append(vindexes, w.vindex(name, w.routes && (r.current == nil || r.replacesPrimary)))
			next[w.table] = []vschema.Vindex{w.primary()}
		}
	}
	next[name] = vindexes
	return next
}

func (k *Keyspace) reconcile(ctx context.Context, definition, current *schema.Table) error {
	r, err := survey(ctx, k, definition, current)
	if err != nil {
		return err
	}
	return r.apply(ctx)
}
