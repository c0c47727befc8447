package mysqlid

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
)

// InstallProcedure creates two procedures, through which clients in any language
// draw from the Counter's sequences:
//
//	CALL get_increment_id('invoices', 1, @id); -- a number, at least 1
//	CALL get_row_id('orders', 7, @id);         -- the ID for a row of a sharded table whose key is 7
//	SELECT @id;
//
// The call and the SELECT must run on one connection. Inside an open transaction a
// procedure fails with SQLSTATE 45000 and leaves that transaction as it was. So does
// get_increment_id for a table whose IDs carry the slot of their key.
//
// InstallProcedure may be called at every start. It never replaces a procedure: that
// would take away the grants on it. It fails if one is someone else's, or serves another table.
func (c *Counter) InstallProcedure(ctx context.Context) error {
	for _, p := range []procedure{incrementID, rowID} {
		if err := c.install(ctx, p); err != nil {
			return fmt.Errorf("mysqlid: install %s: %w", p.name, err)
		}
	}
	return nil
}

func (c *Counter) install(ctx context.Context, p procedure) error {
	limits, err := c.checkTable(ctx)
	if err != nil {
		return err
	}
	// A COMMENT cannot be a parameter, so the name is in hex, which needs no escaping.
	comment := fmt.Sprintf("gormshard format 1, table 0x%x", c.table)
	return c.server.Exclusively(ctx, p.name, func(conn *sql.Conn) error {
		var existing string
		var body sql.NullString // NULL if the account may not see it
		err := conn.QueryRowContext(ctx, `SELECT routine_comment, routine_definition FROM information_schema.routines WHERE
			routine_schema = DATABASE() AND routine_name = ? AND routine_type = 'PROCEDURE'`, p.name).Scan(&existing, &body)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			// The parameter gets the column's collation, so that the WHERE and the unique key agree on
			// which names are equal.
			encoding := cmp.Or(limits.nameEncoding, "CHARACTER SET binary")
			_, err = conn.ExecContext(ctx, p.create(mysqldb.Quote(c.table), encoding, comment))
		case err == nil && existing != comment:
			err = fmt.Errorf("a procedure of that name exists and is not gormshard's for table %s; run DROP PROCEDURE %s first", c.table, p.name)
		case body.String != "" && !strings.Contains(body.String, "read_only"):
			c.server.Logger().WarnContext(ctx, "gormshard: the installed procedure may not refuse a read-only server, or a table whose IDs carry their slot; "+
				"drop it, install it again, and repeat any grants on it", "procedure", p.name)
		}
		return err
	})
}
