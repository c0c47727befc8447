package plan_test

import (
	"database/sql/driver"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/plan"
)

func TestRedactedHidesEveryFormOfValue(t *testing.T) {
	redacted := plan.Statement{
		SQL:  "INSERT INTO `t_0` (a) VALUES (?, 'it''s', -1.5e3, _latin1 X'e9', 0xe9, 0b01, NULL) /* 7 */",
		Args: []driver.NamedValue{{Ordinal: 1, Value: "secret"}},
	}.Redacted()
	if want := "INSERT INTO `t_0` (a) VALUES (…, …, -…, _latin1 X…, …, …, NULL)"; redacted.SQL != want || redacted.Args != nil {
		t.Errorf("got %s with %v, want %s", redacted.SQL, redacted.Args, want)
	}
}
