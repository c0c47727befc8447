package split

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gormshard/gormshard/internal/lists"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/internal/keyspace"
	"github.com/gormshard/gormshard/shard/split/internal/binlog"
	"github.com/gormshard/gormshard/shard/split/internal/check"
	"github.com/gormshard/gormshard/shard/split/internal/family"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/move"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
)

// HandoverStatus is the last checkpoint of a hand-over.
type HandoverStatus struct {
	Keyspace Keyspace `json:"keyspace"`
	// Phase is as for a split, or "handed over" once that is decided.
	Phase   string `json:"phase"`
	Running bool   `json:"running"`
	// Fenced is true if the tables of some server are out of service.
	Fenced bool      `json:"fenced"`
	Copied int64     `json:"copied"`
	Total  int64     `json:"total"` // an estimate
	Saved  time.Time `json:"saved"`
}

// handoverStatus returns nil for a nil job.
func handoverStatus(ctx context.Context, fleet *server.Fleet, j *job.Job) (status *HandoverStatus, err error) {
	if j == nil {
		return nil, nil
	}
	status = &HandoverStatus{Keyspace: Keyspace{j.Destination.Keyspace, j.Destination.Shards}, Phase: string(j.Phase), Fenced: j.Phase == job.HandedOver, Saved: j.Saved}
	var sources []table.Part
	for _, m := range j.Members {
		status.Copied, status.Total = status.Copied+m.Rows, status.Total+m.Total
		own, _ := m.Sources(fleet) // a server that is not named is reported with its table
		sources = append(sources, own...)
	}
	for _, on := range table.Servers(sources) {
		first := sources[slices.IndexFunc(sources, func(p table.Part) bool { return p.Server == on })]
		sealed, err := ddl.IsSealed(ctx, on.DB, []string{first.Name})
		if err != nil {
			return nil, on.Failed(err)
		}
		status.Fenced = status.Fenced || sealed
	}
	status.Running, err = fleet.Main.Hold(j.Members[0].Table).Taken(ctx)
	return status, err
}

// handover is one call of Handover or AbortHandover.
type handover struct {
	fleet   *server.Fleet
	options *Options

	move move.Handover // without a Session in a dry run
	job  *job.Job
	plan *Plan
}

func (h *handover) close() {
	if h.move.Session != nil {
		h.move.Session.Close()
	}
	if h.move.Keyspace != nil {
		_ = h.move.Keyspace.Close() // the work is done
	}
}

// begin loads the job, if there is one. Unless this is a dry run it takes the locks, and lifts a fence that is not final.
func (h *handover) begin(ctx context.Context) error {
	k, err := loadKnown(ctx, h.fleet.Main)
	if h.job = k.handover; err != nil || h.options.DryRun {
		return err
	}
	var names []string
	if h.job != nil {
		names = h.job.Tables()
	} else if names, err = k.allTables(ctx, h.fleet.Main); err != nil {
		return err
	}
	if h.move.Session, err = move.BeginHandover(ctx, h.fleet, names, h.options.report); err != nil {
		return err
	}
	if h.job = h.move.Session.Job; h.job == nil || h.job.Phase == job.HandedOver {
		return nil
	}
	return h.move.Recover(ctx)
}

func (h *handover) run(ctx context.Context, to string) (err error) {
	defer h.close()
	o := h.options
	if err := o.complete(); err != nil {
		return err
	}
	if err := h.begin(ctx); err != nil {
		return err
	}
	if h.move.Keyspace, err = server.OpenKeyspace(ctx, to); err != nil {
		return err
	}
	resumed := h.job != nil
	if resumed {
		err = h.checkSameJob(ctx)
	} else {
		err = h.newJob(ctx)
	}
	if err != nil {
		return err
	}
	if err := h.makePlan(ctx, resumed); err != nil {
		return err
	}
	replicas := o.openReplicas(ctx, h.plan)
	for _, replica := range replicas {
		defer replica.Close()
	}
	if h.plan.Unneeded { // only its last steps can be left, and programs may be waiting for those
		o.Confirm = nil
	}
	if approved, err := o.approve(h.plan); !approved {
		return err
	}
	if !resumed {
		if err := h.move.Session.Start(ctx, h.job); err != nil {
			return err
		}
	}
	return h.move.Run(ctx, o.runner(h.move.Session, replicas), h.checkSameTables)
}

func (h *handover) newJob(ctx context.Context) (err error) {
	about := h.move.Keyspace.Gate.Keyspace
	h.job = &job.Job{Offline: h.options.Offline, Destination: &job.Destination{Keyspace: about.Name, Shards: about.Shards, Token: rand.Text()}}
	if h.job.Members, err = allMembers(ctx, h.fleet); err != nil {
		return err
	}
	for _, m := range h.job.Members {
		sources, err := m.Sources(h.fleet)
		if err != nil {
			return err
		}
		if m.Total, err = estimate(ctx, sources); err != nil {
			return err
		}
	}
	return nil
}

// checkSameJob refuses another keyspace than the one that the job has been filling.
func (h *handover) checkSameJob(ctx context.Context) error {
	j, about := h.job, h.move.Keyspace.Gate.Keyspace
	owner, err := (&keyspace.Keyspace{Gate: h.move.Keyspace.Gate}).Owner(ctx)
	unclaimed := owner == "" && (j.Phase == job.Creating || j.Phase == job.HandedOver)
	switch {
	case err != nil:
		return err
	case j.Phase == job.Aborting:
		return errors.New("an abort is unfinished; run the command with --abort again")
	case j.Phase == job.HandedOver && (about.Name != j.Destination.Keyspace || owner != j.Destination.Token && !unclaimed):
		return fmt.Errorf("the database has been handed over to another keyspace, %s", j.Destination.Keyspace)
	case j.Phase == job.HandedOver:
		return nil
	case about.Name != j.Destination.Keyspace || owner != j.Destination.Token && !unclaimed:
		return fmt.Errorf("a hand-over is unfinished, and this is not the keyspace %s that it has been filling; give that one's DSN, or undo it with --abort", j.Destination.Keyspace)
	case !slices.Equal(about.Shards, j.Destination.Shards):
		return fmt.Errorf("the keyspace has been resharded; %w", binlog.ErrBroken)
	case j.Offline != h.options.Offline:
		return errors.New("a hand-over is unfinished, and only one of it and this command is --offline; make them agree, or undo it with --abort")
	}
	return nil
}

// checkSameTables refuses a table that has come or gone since the job began, or that the program now shards otherwise.
func (h *handover) checkSameTables(ctx context.Context) error {
	now, err := allMembers(ctx, h.fleet)
	if err != nil {
		return err
	}
	for _, m := range now {
		if was := h.job.Member(m.Table); was == nil {
			return fmt.Errorf("the table %s has been made since the hand-over began; %w", m.Table, binlog.ErrBroken)
		} else if was.Pinned != m.Pinned || was.UniquePerShard != m.UniquePerShard || !reflect.DeepEqual(was.To, m.To) {
			return fmt.Errorf("the program's configuration of %s has changed since the hand-over began; %w", m.Table, binlog.ErrBroken)
		}
	}
	return nil
}

func (h *handover) makePlan(ctx context.Context, resumed bool) error {
	j := h.job
	h.plan = &Plan{Table: h.fleet.Main.Database(), Keyspace: &Keyspace{j.Destination.Keyspace, j.Destination.Shards}, Resumed: resumed, Unneeded: j.Phase == job.HandedOver}
	for _, m := range j.Members {
		m.Keyspace = h.move.Keyspace
		own := &Plan{Table: m.Table, From: shown(m.From), Shards: []Shard{{Server: j.Destination.Keyspace, Table: m.Table, Rows: m.Total}}}
		if !m.Pinned {
			own.To = shown(m.To)
			own.To.Shards, own.To.On = len(j.Destination.Shards), []string{j.Destination.Keyspace}
		}
		h.plan.Tables = append(h.plan.Tables, own)
	}
	if resumed {
		if status, err := handoverStatus(ctx, h.fleet, j); err != nil || h.plan.Unneeded {
			return err
		} else if status.Fenced {
			h.plan.add(check.Finding{Name: "fence", Warnings: []string{"a cut-over has begun, so the tables are out of service and were not checked; finish the hand-over, or abort it"}})
			return nil
		}
	}
	k, err := loadKnown(ctx, h.fleet.Main)
	if err != nil {
		return err
	}
	subject := &check.Handover{Fleet: h.fleet, Keyspace: h.move.Keyspace, Offline: j.Offline, Resumed: resumed, Retired: map[string][]string{}}
	for name, old := range k.retired {
		subject.Retired[name] = lists.Map(old, func(old job.Old) string { return old.Name })
	}
	if subject.Family, err = family.Read(ctx, h.fleet, j.Members, false); err != nil {
		return err
	}
	findings, err := subject.Run(ctx)
	h.plan.add(findings...)
	return err
}

func (h *handover) abort(ctx context.Context, to string) (aborted bool, err error) {
	defer h.close()
	if k, err := loadKnown(ctx, h.fleet.Main); err != nil || k.handover == nil {
		return false, err
	}
	if err := h.begin(ctx); err != nil || h.job == nil {
		return false, err
	}
	if to != "" && h.job.Phase != job.HandedOver {
		if h.move.Keyspace, err = server.OpenKeyspace(ctx, to); err != nil {
			return false, fmt.Errorf("the tables are in service, but the copies remain; run the command again, or without --to to leave them: %w", err)
		}
		if name := h.move.Keyspace.Gate.Keyspace.Name; name != h.job.Destination.Keyspace {
			return false, fmt.Errorf("the tables are in service, but the copies are in the keyspace %s and not in %s; give its DSN", h.job.Destination.Keyspace, name)
		}
	}
	err = h.move.Abort(ctx)
	return err == nil, err
}
