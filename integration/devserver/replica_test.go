package devserver_test

import (
	"testing"

	"github.com/gormshard/gormshard/internal/dev/testdb"
)

func TestReplicaLagsOnRequest(t *testing.T) {
	t.Parallel()
	for _, kind := range testdb.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			ctx, r := t.Context(), testdb.Replicated(t, kind)
			primary, replica := testdb.NewReplicated(t, r)
			write := func(statement string) {
				_, err := primary.Direct.ExecContext(ctx, statement)
				must(err)
			}
			wantRows := func(want int) {
				t.Helper()
				var got int
				must(replica.Direct.QueryRowContext(ctx, "SELECT COUNT(*) FROM t").Scan(&got))
				if got != want {
					t.Fatalf("the replica has %d rows, want %d", got, want)
				}
			}
			write("CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT)")
			must(r.Resume(ctx))
			if _, err := replica.Direct.ExecContext(ctx, "INSERT INTO t VALUES ()"); err == nil {
				t.Fatal("the replica took a write")
			}

			must(r.Pause(ctx))
			from, err := r.End(ctx)
			must(err)
			for range 3 {
				write("INSERT INTO t VALUES ()")
			}
			steps, err := r.Steps(ctx, from)
			must(err)
			if len(steps) != 3 {
				t.Fatalf("got %d steps, want 3", len(steps))
			}
			for i, step := range steps[:2] {
				wantRows(i)
				must(r.AdvanceTo(ctx, step))
			}
			wantRows(2)
			must(r.Resume(ctx))
			wantRows(3)
		})
	}
}
