package health

import (
	"context"
	"errors"
	"time"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/internal/pause"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
)

const (
	// fencePoll is how often a process asks whether the shardctl of a cut-over is still alive.
	fencePoll = 200 * time.Millisecond
	// healTimeout bounds one attempt, which may wait for locks and for a server that is down.
	healTimeout = 30 * time.Second
)

// A fenceWatch ends the cut-overs that a dead shardctl has left, so that no table waits for an operator.
// It runs in an idle process too, since programs without the plugin also miss the table.
type fenceWatch struct {
	config Config
	// settled has, for each table, the last View that was found to need nothing.
	settled map[string]*catalog.View
	failing map[string]bool
}

func (w fenceWatch) run(ctx context.Context) {
	for wait := catalog.RefreshInterval; pause.For(ctx, wait) == nil; {
		w.config.Catalog.KeepFresh(ctx)
		wait = catalog.RefreshInterval
		if w.look(ctx) {
			wait = fencePoll
		}
	}
}

// look heals what it can, and reports whether a cut-over is going on.
func (w fenceWatch) look(ctx context.Context) (busy bool) {
	for _, table := range w.config.Catalog.Views() {
		if w.settled[table.Name] == table || table.Problem != nil || table.Layout == nil && table.State != catalog.Moving {
			continue
		}
		err := w.heal(ctx, table)
		switch {
		case err == nil:
			w.failing[table.Name] = false
			if table.State != catalog.Moving { // the next cut-over may store the very same entry
				w.settled[table.Name] = table
			}
		case errors.Is(err, ddl.ErrBusy):
			busy = busy || table.State == catalog.Moving
		case table.State == catalog.Moving && !w.failing[table.Name] && ctx.Err() == nil:
			w.failing[table.Name] = true
			w.config.Logger.ErrorContext(ctx, "shard: cannot end a cut-over that shardctl has left", "table", table.Name, "error", err)
		}
	}
	return busy
}

func (w fenceWatch) heal(ctx context.Context, table *catalog.View) error {
	ctx, cancel := context.WithTimeout(ctx, healTimeout)
	defer cancel()
	healed, err := ddl.Heal(ctx, w.config.Cluster, table.Name, table.State)
	if !healed {
		return err
	}
	if err != nil {
		w.config.Logger.WarnContext(ctx, "shard: a table lacks its view after a cut-over; run "+advice.Command("view", table.Name), "error", err)
	} else {
		w.config.Logger.WarnContext(ctx, "shard: shardctl stopped in a cut-over, and this process has ended it", "table", table.Name)
	}
	return w.config.Catalog.Reload(ctx)
}
