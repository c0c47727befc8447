package plan

import (
	"database/sql/driver"
	"math"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

type limit struct {
	span          span
	count, offset operand
}

// A cutoff is a LIMIT as both levels of a pushdown apply it.
type cutoff struct {
	outer piece
	rows  uint64 // that a branch may have to supply; 0 if there is no bound
}

func (b *block) cutoff(args []driver.NamedValue) cutoff {
	if b.limit == nil && b.exists {
		return cutoff{rows: 1}
	} else if b.limit == nil {
		return cutoff{}
	}
	return cutoff{piece{{text: " LIMIT ", span: b.limit.span}}, b.limit.rowsNeeded(args)}
}

// values returns the count and the offset, and whether both are valid.
func (l *limit) values(args []driver.NamedValue) (count, offset uint64, ok bool) {
	c, hasCount := layout.ParseInt(l.count.value(args))
	o, hasOffset := layout.ParseInt(l.offset.value(args))
	return c.Abs, o.Abs, hasCount && hasOffset && !c.Negative && !o.Negative && c.Abs <= math.MaxUint64-o.Abs
}

// rowsNeeded returns how many rows one shard may have to supply, or 0 if that is not known.
func (l *limit) rowsNeeded(args []driver.NamedValue) uint64 {
	if count, offset, ok := l.values(args); ok {
		return max(count+offset, 1)
	}
	return 0
}
