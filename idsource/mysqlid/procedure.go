package mysqlid

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
)

// A procedure cannot commit apart from its caller, and a counter that rolls back
// with the caller repeats. So it refuses to run in a transaction, which it
// detects by the error (1568) that SET TRANSACTION gives there. The upsert takes
// the row's lock at once, so callers that meet on a new name do not deadlock.
const procedureTemplate = `CREATE PROCEDURE get_increment_id(IN name_in TEXT %[2]s, IN start_in BIGINT, OUT id_out BIGINT)
MODIFIES SQL DATA SQL SECURITY INVOKER COMMENT '%[3]s'
BEGIN
	DECLARE first_id BIGINT DEFAULT GREATEST(COALESCE(start_in, 1), 1);
	DECLARE issued BIGINT;
	IF name_in IS NULL OR LENGTH(name_in) = 0 THEN
		SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'get_increment_id: the name is empty; name the sequence';
	END IF;
	BEGIN
		DECLARE EXIT HANDLER FOR 1568 SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =
			'get_increment_id: a rollback would repeat the ID; call it before the transaction or on another connection';
		SET TRANSACTION READ WRITE;
	END;
	BEGIN
		DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK AND NO CHAIN NO RELEASE; RESIGNAL; END;
		START TRANSACTION;
		INSERT INTO %[1]s (idname, id) VALUES (name_in, first_id)
			ON DUPLICATE KEY UPDATE id = GREATEST(id + 1, first_id);
		SELECT id INTO issued FROM %[1]s WHERE idname = name_in;
		IF issued IS NULL THEN
			SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'get_increment_id: the counter is NULL; set it to the last ID issued';
		END IF;
		COMMIT AND NO CHAIN NO RELEASE;
	END;
	SET id_out = issued;
END`

// InstallProcedure creates get_increment_id(name, start, OUT id), through which
// clients in any language draw from the Counter's sequences:
//
//	CALL get_increment_id('users', 1, @id);
//	SELECT @id;
//
// Both statements must run on one connection. start is the lowest ID to issue.
// Inside an open transaction the procedure fails with SQLSTATE 45000 and leaves
// that transaction as it was.
//
// InstallProcedure may be called at every start. It never replaces a procedure
// of that name that is someone else's, or that serves another table.
func (c *Counter) InstallProcedure(ctx context.Context) error {
	if err := c.installProcedure(ctx); err != nil {
		return fmt.Errorf("mysqlid: install get_increment_id: %w", err)
	}
	return nil
}

func (c *Counter) installProcedure(ctx context.Context) error {
	limits, err := c.checkTable(ctx)
	if err != nil {
		return err
	}
	// Hex, since a comment cannot be bound.
	comment := fmt.Sprintf("gormshard format 1, table 0x%x", c.table)
	return c.server.Exclusively(ctx, "get_increment_id", func(conn *sql.Conn) error {
		var existing string
		err := conn.QueryRowContext(ctx, `SELECT routine_comment FROM information_schema.routines WHERE
			routine_schema = DATABASE() AND routine_name = 'get_increment_id' AND routine_type = 'PROCEDURE'`).Scan(&existing)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			// With the column's own collation, the lookup matches what the key matches.
			encoding := cmp.Or(limits.nameEncoding, "CHARACTER SET binary")
			_, err = conn.ExecContext(ctx, fmt.Sprintf(procedureTemplate, mysqldb.Quote(c.table), encoding, comment))
		case err == nil && existing != comment:
			err = fmt.Errorf("a procedure of that name exists and is not gormshard's for table %s; run DROP PROCEDURE get_increment_id first", c.table)
		}
		return err
	})
}
