// Package binlog follows a server's binary log and names the rows that change.
//
// A [Follower] reads one server's log from a [Position], and gives a [Change] for each row that is written
// in a watched table. A Change has only keys; the caller reads the row's values from the table.
//
// The invariant is that no write to a watched table passes unseen. If the log has one whose rows it does not
// name, such as a statement or an ALTER TABLE, or if a part of the log is gone, the error is [ErrBroken].
package binlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/server"
)

const syntaxError = 1064

// ErrOff reports a server that writes no binlog.
var ErrOff = errors.New("the binlog is off")

// A Position is a place in one server's binlog. The JSON form is stored.
type Position struct {
	ServerID uint32 `json:"server_id"`
	File     string `json:"file"`
	Offset   int64  `json:"offset"`
}

// Before orders positions. A file's number can grow by a digit.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) < 0
}

// Status returns the server's own report on its binlog.
func Status(ctx context.Context, s *server.Server) (status server.Record, err error) {
	if !s.Facts.MariaDB {
		status, err = s.Record(ctx, "SHOW BINARY LOG STATUS")
	}
	if s.Facts.MariaDB || fault.Is(err, syntaxError) { // MySQL before 8.2
		status, err = s.Record(ctx, "SHOW MASTER STATUS")
	}
	if err == nil && status == nil {
		err = s.Failed(ErrOff)
	}
	return status, err
}

// End returns where the next event will be written.
func End(ctx context.Context, s *server.Server) (Position, error) {
	status, err := Status(ctx, s)
	return Position{s.ID, status["file"], status.Int("position")}, err
}

// checkAvailable refuses a position that the server can no longer serve.
func checkAvailable(ctx context.Context, s *server.Server, p Position) error {
	if p.ServerID != s.ID {
		return s.Failed(fmt.Errorf("its server_id was %d and is %d, so its binlog is another; %w", p.ServerID, s.ID, ErrBroken))
	}
	files, err := s.Records(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return err
	}
	for _, file := range files {
		if file["log_name"] == p.File && file.Int("file_size") >= p.Offset {
			return nil
		}
	}
	return s.Failed(fmt.Errorf("the binlog %s has been purged, with changes that were not copied yet; keep binlogs for longer; %w", p.File, ErrBroken))
}
