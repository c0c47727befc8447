package names_test

import (
	"errors"
	"testing"
	"time"

	"github.com/gormshard/gormshard/internal/dev/testdb"
	"github.com/gormshard/gormshard/shard"
)

const (
	hasTable  = "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'orders'"
	hasColumn = "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'orders' AND column_name = "
)

func TestACheckFindsAnInterruptedChangeStillToBeMade(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2)
		exec(t, d.Direct, "ALTER TABLE orders_0 ADD note text", "ALTER TABLE orders_1 ADD old text")
		wantRows(t, s.pool, hasColumn+"'note'", "0")
		wantRows(t, s.pool, hasColumn+"'old'", "1")
		wantRows(t, s.pool, "SHOW COLUMNS FROM orders LIKE 'note'", "")

		exec(t, d.Direct, "UPDATE gormshard_catalog SET state = 'creating' WHERE name = 'orders'")
		wantRows(t, s.pool, hasTable, "0")
		wantRows(t, s.pool, "SHOW TABLES LIKE 'order%'", "")

		exec(t, d.Direct, "UPDATE gormshard_catalog SET state = 'dropping' WHERE name = 'orders'", "DROP TABLE orders_0, orders_1")
		wantRows(t, s.pool, hasTable, "1")
		wantRows(t, s.pool, "SHOW TABLES LIKE 'order%'", "orders")
	})
}

func TestAShardThatIsAwayIsNoMissingColumn(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2, "main", "second")
		exec(t, s.second.Direct, "RENAME TABLE orders_1 TO orders_1_retired")
		wantError(t, s.pool, hasColumn+"'total'", "orders_1 is missing from server second")
		wantRows(t, s.pool, "SHOW TABLES LIKE 'orders'", "orders")
		wantRows(t, s.pool, "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'users_archives'", "id")

		exec(t, d.Direct, "UPDATE gormshard_catalog SET state = 'moving' WHERE name = 'orders'", "RENAME TABLE orders_0 TO orders_0_retired")
		wantRows(t, s.pool, "SHOW TABLES LIKE 'order%'", "orders")
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			wantRows(t, s.pool, hasColumn+"'total'", "1")
		}()
		time.Sleep(50 * time.Millisecond) // the answer is the same if the question comes later
		exec(t, s.second.Direct, "RENAME TABLE orders_1_retired TO orders_1")
		exec(t, d.Direct, "RENAME TABLE orders_0_retired TO orders_0", "UPDATE gormshard_catalog SET state = 'ready'")
		<-answered

		exec(t, d.Direct, "UPDATE gormshard_catalog SET format = 99 WHERE name = 'orders'")
		wantError(t, s.pool, hasColumn+"'total'", "upgrade gormshard")
		wantRows(t, s.pool, hasTable, "1")
	})
}

func TestPhysicalTablesShowToWhoAsksForThem(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2)
		exec(t, d.Direct, "CREATE TABLE users_2024 (id int)")
		wantRows(t, s.pool, "SHOW TABLES", "orders users users_2024 users_archives")
		wantRows(t, s.pool, `SHOW TABLES LIKE 'orders\_%'`, "orders_0 orders_1")
		wantRows(t, s.pool, "SHOW TABLES LIKE 'gormshard_catalog'", "gormshard_catalog")
		wantRows(t, s.pool, "SELECT COUNT(*) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'orders_1'", "3")
		wantRows(t, s.pool, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN ('orders', 'orders_1') ORDER BY 1",
			"orders orders_1")
	})
}

func TestACheckInAStoredRoutineIsRefused(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 2)
		conn := connection(t, s.pool)
		exec(t, conn, "CREATE FUNCTION indexes_of(t text) RETURNS int READS SQL DATA RETURN "+
			"(SELECT COUNT(*) FROM information_schema.statistics WHERE table_schema = DATABASE() AND table_name = t)",
			"CREATE PROCEDURE count_indexes(t text) SET @n = indexes_of(t)",
			"CREATE PROCEDURE check_orders() SET @n = indexes_of('orders')",
			"CREATE PROCEDURE remember(t text) SET @n = t", "SET @t = 'orders', @plain = 'users_archives'")
		for _, statement := range []string{
			"CALL count_indexes('orders')", "CALL count_indexes(@t)", "CALL check_orders", "SET @n = indexes_of('orders')", "SELECT indexes_of('orders')",
		} {
			if _, err := conn.ExecContext(t.Context(), statement); !errors.Is(err, shard.ErrUnsupported) {
				t.Errorf("%s gives %v, want a refusal", statement, err)
			}
		}
		exec(t, conn, "CALL remember('orders')", "CALL count_indexes(@plain)")
		wantRows(t, conn, "SELECT @n", "1")
	})
}

func TestABrokenQuestionGetsTheServersError(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		s := start(t, d, 1)
		for _, question := range []string{
			"SHOW CREATE TABLE", "SHOW TABLES LIKE", "SHOW TABLES WHERE (", "SHOW COLUMNS FROM users WHERE", "SHOW INDEX FROM users.",
			hasColumn + "('total'", hasColumn + "'total", hasColumn + "'total'))", "SELECT * FROM information_schema.tables AS",
		} {
			wantError(t, s.pool, question, "Error 1064")
		}
	})
}

func TestShowWarningsStillFollowsItsStatement(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		conn := connection(t, start(t, d, 1).pool)
		exec(t, conn, "DROP TABLE IF EXISTS none")
		wantRows(t, conn, "SHOW COUNT(*) WARNINGS", "1")
	})
}
