package devserver

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gormshard/gormshard/internal/pause"
)

// A Replica is a throwaway server that applies the binlog of another. No account can write to it.
type Replica struct {
	Server, Primary *Server
}

// A Position is a place in the primary's binlog.
type Position struct {
	File   string
	Offset int64
}

// StartReplica runs a replica of a server from Start. It applies all that the primary has done since its start.
// Stop its Server at the end.
func StartReplica(ctx context.Context, primary *Server, opts *Options) (*Replica, error) {
	if primary.launcher == nil || primary.Kind == Redis {
		return nil, errors.New("devserver: a replica needs a SQL server from Start as its primary")
	}
	host, err := primary.launcher.peerHost(ctx, primary.root)
	if err != nil {
		return nil, fmt.Errorf("devserver: find the primary's address: %w", err)
	}
	server, err := Start(ctx, primary.Kind, opts)
	if err != nil {
		return nil, err
	}
	setup := []string{
		"SET PERSIST super_read_only = 1",
		"SET PERSIST replica_parallel_workers = 0", // so that AdvanceTo stops exactly
		fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = 'root', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_CONNECT_RETRY = 1", host, primary.port),
	}
	if server.Kind == MariaDB {
		setup = []string{
			fmt.Sprintf("CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %d, MASTER_USER = 'root', MASTER_USE_GTID = no, MASTER_CONNECT_RETRY = 1", host, primary.port),
			"SET GLOBAL read_only = 1",
			"REVOKE READ_ONLY ADMIN ON *.* FROM CURRENT_USER",
		}
	}
	for _, statement := range append(setup, "START REPLICA") {
		if err := server.exec(ctx, statement); err != nil {
			return nil, errors.Join(err, server.Stop())
		}
	}
	return &Replica{Server: server, Primary: primary}, nil
}

// Promote makes a paused replica a primary, with only what it has applied so far.
func (r *Replica) Promote(ctx context.Context) error {
	if err := errors.Join(r.Server.exec(ctx, "STOP REPLICA"), r.Server.exec(ctx, "RESET REPLICA ALL")); err != nil {
		return err
	}
	if r.Server.Kind == MariaDB { // no account is left that may turn read_only off
		return r.Server.Restart(ctx)
	}
	return errors.Join(r.Server.exec(ctx, "SET PERSIST super_read_only = 0"), r.Server.exec(ctx, "SET PERSIST read_only = 0"))
}

// Pause makes the replica lag: it applies nothing more until Resume or AdvanceTo.
func (r *Replica) Pause(ctx context.Context) error {
	return r.Server.exec(ctx, "STOP REPLICA SQL_THREAD")
}

// Resume lets the replica follow its primary again, and waits until it has all that the primary has now.
func (r *Replica) Resume(ctx context.Context) error {
	end, err := r.End(ctx)
	if err != nil {
		return err
	}
	if err := r.Server.exec(ctx, "START REPLICA"); err != nil {
		return err
	}
	return r.await(ctx, end)
}

// AdvanceTo lets a paused replica apply the binlog up to a position from End or Steps, and pause again.
func (r *Replica) AdvanceTo(ctx context.Context, to Position) error {
	until := "START REPLICA SQL_THREAD UNTIL SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d"
	if r.Server.Kind == MariaDB {
		until = "START REPLICA SQL_THREAD UNTIL MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %d"
	}
	if err := r.Server.exec(ctx, fmt.Sprintf(until, to.File, to.Offset)); err != nil {
		return err
	}
	if err := r.await(ctx, to); err != nil {
		return err
	}
	return r.Pause(ctx)
}

// End returns the present end of the primary's binlog.
func (r *Replica) End(ctx context.Context) (Position, error) {
	files, err := r.Primary.show(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return Position{}, err
	}
	last := files[len(files)-1]
	size, err := strconv.ParseInt(last["File_size"], 10, 64)
	return Position{last["Log_name"], size}, err
}

// Steps returns the end of each transaction that the primary has logged after from, in that same file.
// They are all the states in which a lagging replica can be seen.
func (r *Replica) Steps(ctx context.Context, from Position) ([]Position, error) {
	events, err := r.Primary.show(ctx, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", from.File, from.Offset))
	var steps []Position
	for i, event := range events {
		if i+1 == len(events) || strings.HasSuffix(events[i+1]["Event_type"], "Gtid") { // which begins a transaction
			end, _ := strconv.ParseInt(event["End_log_pos"], 10, 64)
			steps = append(steps, Position{from.File, end})
		}
	}
	return steps, err
}

// await waits until the replica has applied the binlog up to a position. It fails if replication does.
func (r *Replica) await(ctx context.Context, to Position) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	file, offset := "Relay_Source_Log_File", "Exec_Source_Log_Pos"
	if r.Server.Kind == MariaDB {
		file, offset = "Relay_Master_Log_File", "Exec_Master_Log_Pos"
	}
	for {
		rows, err := r.Server.show(ctx, "SHOW REPLICA STATUS")
		if err != nil {
			return err
		}
		status := rows[0]
		applied, _ := strconv.ParseInt(status[offset], 10, 64)
		if status[file] > to.File || status[file] == to.File && applied >= to.Offset {
			return nil
		}
		if failure := status["Last_SQL_Error"]; failure != "" {
			return fmt.Errorf("devserver: the replica on %s has stopped: %s", r.Server.addr, failure)
		}
		if err := pause.For(ctx, 2*time.Millisecond); err != nil {
			return fmt.Errorf("devserver: the replica on %s does not catch up: %w %s", r.Server.addr, err, status["Last_IO_Error"])
		}
	}
}

// show returns the rows of a SHOW statement by the names of their columns, which differ between versions.
func (s *Server) show(ctx context.Context, statement string) (all []map[string]string, err error) {
	db, err := sql.Open("mysql", s.DSN(""))
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, statement)
	if err != nil {
		return nil, fmt.Errorf("devserver: %s on %s: %s: %w", s.Kind.Product(), s.addr, statement, err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		row := map[string]string{}
		for i, name := range names {
			row[name] = values[i].String
		}
		all = append(all, row)
	}
	return all, errors.Join(err, rows.Err())
}
