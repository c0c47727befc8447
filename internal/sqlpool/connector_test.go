package sqlpool

import (
	"database/sql"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func TestKnownDSNNeedsNoPrivateFields(t *testing.T) {
	fieldByName = func(reflect.Value, string) reflect.Value { return reflect.Value{} }
	t.Cleanup(func() { fieldByName = reflect.Value.FieldByName })
	testdb.Each(t, func(t *testing.T, d *testdb.Database) {
		db := d.Open(t)
		db.SetMaxOpenConns(3)
		if _, err := Physical(db); err == nil || !strings.Contains(err.Error(), "DSN") {
			t.Errorf("a bare pool gave %v", err)
		}
		if err := OpenedWith(db, d.DSN); err != nil {
			t.Fatal(err)
		}
		connector, err := Physical(db)
		if err != nil {
			t.Fatal(err)
		}
		other, name := sql.OpenDB(connector), ""
		defer other.Close()
		if err := other.QueryRowContext(t.Context(), "SELECT DATABASE()").Scan(&name); err != nil || name != d.Name {
			t.Errorf("the connector reaches %q: %v", name, err)
		}
		if limits := LimitsOf(db); limits.maxOpen != 3 {
			t.Errorf("the limits are %+v", limits)
		}
	})
}
