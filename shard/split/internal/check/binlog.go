package check

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/shard/internal/fault"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// binlogSettings needs every change of a source to be logged as rows, and to be readable.
func binlogSettings(ctx context.Context, s *Subject, f *Finding) error {
	if s.Offline {
		f.warn("it is not used, so the table can be neither read nor written until the split ends")
		return nil
	}
	for _, on := range table.Servers(s.Sources) {
		if err := binlogOf(ctx, on, f); fault.Server(err) != nil {
			f.fail("%v; use --offline, or %s", err, on.GrantGlobal(ctx, "REPLICATION CLIENT, REPLICATION SLAVE"))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func binlogOf(ctx context.Context, on *server.Server, f *Finding) error {
	status, err := binlog.Status(ctx, on)
	if errors.Is(err, binlog.ErrOff) {
		f.fail("it is off on server %s; restart the server with --log-bin, or use --offline", on.Name)
		return nil
	} else if err != nil {
		return err
	}
	lists := func(column string) bool { return slices.Contains(strings.Split(status[column], ","), on.Database()) }
	if lists("binlog_ignore_db") || status["binlog_do_db"] != "" && !lists("binlog_do_db") {
		f.fail("server %s leaves this database out of it; change binlog-do-db and binlog-ignore-db, or use --offline", on.Name)
	}
	settings, err := on.Record(ctx, "SELECT @@GLOBAL.binlog_format AS format")
	if err != nil {
		return err
	}
	if settings["format"] != "ROW" {
		f.fail("server %s has binlog_format=%s; use --offline, or let the application reconnect after you run SET GLOBAL binlog_format = 'ROW'", on.Name, settings["format"])
	}
	end, err := binlog.End(ctx, on)
	if err != nil {
		return err
	}
	follower, err := binlog.Follow(ctx, on, end, binlog.Watch{})
	if err != nil {
		f.fail("%v; use --offline, or %s", err, on.GrantGlobal(ctx, "REPLICATION SLAVE"))
		return nil
	}
	follower.Close()
	return nil
}
