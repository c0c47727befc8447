package mysqlid

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/gormshard/gormshard/idsource"
	"github.com/gormshard/gormshard/idsource/internal/mysqldb"
	"github.com/gormshard/gormshard/idsource/internal/request"
	"github.com/gormshard/gormshard/internal/sqlrows"
)

const claimsDefinition = `idname VARBINARY(255) NOT NULL, id BIGINT NOT NULL, token VARBINARY(64) NOT NULL,
	claimed_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (idname, id)`

// claimsPage is how many claims one query reads. A tablet of Vitess's refuses a result of over 10,000 rows.
const claimsPage = 5000

// ClaimsOptions configure Claims. The zero value is the default.
type ClaimsOptions struct {
	// Table holds the claims; the default is id_claims.
	Table string

	// Logger takes warnings about the server; the default is slog's.
	Logger *slog.Logger
}

// Claims records which withheld numbers have been given out. It serves as
// redisid.QueueOptions.Claims.
type Claims struct {
	server  *mysqldb.Server
	table   string
	checked atomic.Bool
}

// NewClaims returns Claims in db's database. It does no I/O, and options may be nil.
func NewClaims(db *sql.DB, options *ClaimsOptions) (*Claims, error) {
	options = cmp.Or(options, &ClaimsOptions{})
	table := cmp.Or(options.Table, "id_claims")
	server, err := mysqldb.New(db, options.Logger)
	if err := cmp.Or(err, mysqldb.CheckTableName(table)); err != nil {
		return nil, fmt.Errorf("mysqlid: new claims: %w", err)
	}
	return &Claims{server: server, table: table}, nil
}

// Claim records id as taken, and reports whether this call was the one that took it.
func (c *Claims) Claim(ctx context.Context, name string, id int64) (bool, error) {
	// After a lost reply the INSERT runs again. The token shows whether the duplicate is our own row.
	token := rand.Text()
	var holder string
	err := c.do(ctx, name, func(conn *sql.Conn) error {
		table := mysqldb.Quote(c.table)
		_, err := conn.ExecContext(ctx, "INSERT INTO "+table+" (idname, id, token) VALUES (?, ?, ?)", name, id, token)
		if mysqldb.Is(err, mysqldb.DuplicateKey) {
			return conn.QueryRowContext(ctx, "SELECT token FROM "+table+" WHERE idname = ? AND id = ?", name, id).Scan(&holder)
		}
		holder = token
		return err
	})
	return err == nil && holder == token, request.Failed("mysqlid: claim a number of", name, err)
}

// Claimed returns the taken numbers in the range from..to, in ascending order.
func (c *Claims) Claimed(ctx context.Context, name string, from, to int64) ([]int64, error) {
	var ids []int64
	for {
		var page []int64
		err := c.do(ctx, name, func(conn *sql.Conn) error {
			var id int64
			page = nil
			query := fmt.Sprintf("SELECT %s id FROM %s WHERE idname = ? AND id BETWEEN ? AND ? ORDER BY id LIMIT %d", mysqldb.Fresh, mysqldb.Quote(c.table), claimsPage)
			return sqlrows.Each(ctx, conn, query, []any{name, from, to}, []any{&id}, func() { page = append(page, id) })
		})
		if err != nil {
			return nil, request.Failed("mysqlid: list the claims of", name, err)
		}
		ids = append(ids, page...)
		if len(page) < claimsPage || page[claimsPage-1] == to {
			return ids, nil
		}
		from = page[claimsPage-1] + 1
	}
}

// Tables implements idsource.Storer.
func (c *Claims) Tables(string) []idsource.Table {
	return []idsource.Table{c.server.Table(c.table, claimsDefinition)}
}

// Close ends the connections of c. The *sql.DB stays open.
func (c *Claims) Close() error { return c.server.Close() }

func (c *Claims) do(ctx context.Context, name string, work func(*sql.Conn) error) error {
	if err := request.Check(ctx, name); err != nil {
		return err
	}
	return repairing(func() error {
		if !c.checked.Load() {
			return errLost
		}
		return c.server.Do(ctx, work)
	}, func() error { return c.checkTable(ctx) })
}

func (c *Claims) checkTable(ctx context.Context) error {
	table, err := c.server.Ensure(ctx, c.table, claimsDefinition)
	if err != nil {
		return err
	}
	if !slices.Equal(table.UniqueKeys["PRIMARY"], []string{"idname", "id"}) {
		return fmt.Errorf("table %s lacks the primary key (idname, id); name another in ClaimsOptions.Table", c.table)
	}
	c.checked.Store(true)
	return nil
}
