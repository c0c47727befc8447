package vtgate

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/internal/sqltext"
)

// aboutText are the errors for a statement that is not valid, and vtgate's for one that it fails to plan or to evaluate.
var aboutText = []uint16{1052, 1054, 1055, 1056, 1060, 1064, 1105, 1111, 1140, 1222, 1235, 1241, 1247, 1267, 1271, 1353, 1815, 3065}

// blamePlanner turns such an error into a refusal if MySQL accepts the statement as it is written.
// The fault is then in what vtgate has made of it, and the message would mislead.
func (c *conn) blamePlanner(ctx context.Context, s *shape, args []driver.NamedValue, cause error) error {
	if len(s.tables) == 0 || c.aim != "" || !fault.Is(cause, aboutText...) || fault.Is(cause, 1105) && says(cause, "target: ", "tablet") || c.tx != nil && c.tx.lost != nil {
		return cause
	}
	text, err := sqltext.Scan(s.sql, sqltext.Mode{})
	written := ""
	if err == nil {
		written, err = inlined{c, s, text}.write(ctx, args)
	}
	if err == nil {
		err = c.gate.onOwnConnection(ctx, firstShard, func(own *sql.Conn) error {
			_, err := own.ExecContext(ctx, "EXPLAIN "+written)
			return err
		})
	}
	if err != nil {
		return cause
	}
	return fault.New(fault.ErrUnsupported, "Vitess cannot answer the statement, which MySQL could: %s", fault.Server(cause).Message)
}
