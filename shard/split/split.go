package split

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gormshard/gormshard/internal/advice"
	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/ddl"
	"github.com/gormshard/gormshard/shard/split/internal/check"
	"github.com/gormshard/gormshard/shard/split/internal/job"
	"github.com/gormshard/gormshard/shard/split/internal/move"
	"github.com/gormshard/gormshard/shard/split/internal/server"
	"github.com/gormshard/gormshard/shard/split/internal/table"
	"github.com/gormshard/gormshard/shard/split/internal/throttle"
)

// splitting is one call of Split.
type splitting struct {
	fleet   *server.Fleet
	name    string
	options *Options

	session *move.Session // nil in a dry run
	job     *job.Job
	plan    *Plan
	subject check.Subject
}

func (s *splitting) run(ctx context.Context) (err error) {
	if !s.options.DryRun {
		if s.session, err = move.Begin(ctx, s.fleet, s.name, s.options.report); err != nil {
			return err
		}
		defer s.session.Close()
		if err := s.session.Recover(ctx); err != nil {
			return err
		}
		if s.session.Fenced { // the table is out of service until this ends
			s.options.Confirm = nil
		}
	}
	if err := s.prepare(ctx); err != nil || s.plan.Unneeded {
		return err
	}
	replicas := s.openReplicas(ctx)
	for _, replica := range replicas {
		defer replica.Close()
	}
	if approved, err := s.options.approve(s.plan); !approved {
		return err
	}
	if !s.plan.Resumed {
		if err := s.session.Start(ctx, s.job); err != nil {
			return err
		}
	}
	o := s.options
	runner := &move.Runner{
		Session: s.session, Workers: o.Workers, Postpone: o.Postpone, CutOverTimeout: o.CutOverTimeout,
		Limits: throttle.Limits{
			RowsPerSecond: o.RowsPerSecond, MaxRunning: o.MaxRunning, MaxLag: o.MaxLag, Replicas: replicas,
			Servers: table.Servers(slices.Concat(s.subject.Sources, s.subject.Targets)),
		},
	}
	return runner.Run(ctx)
}

// prepare finds or makes the job, and checks it. It changes nothing.
func (s *splitting) prepare(ctx context.Context) error {
	k, err := loadKnown(ctx, s.fleet.Main)
	if err != nil {
		return err
	}
	entry, resumed := k.entries[s.name], k.jobs[s.name] != nil
	var findings []check.Finding
	s.job = k.jobs[s.name]
	if resumed {
		err = s.checkSameJob()
	} else {
		findings, err = s.newJob(ctx, entry)
	}
	if err != nil {
		return err
	}
	if s.job == nil {
		s.plan = &Plan{Table: s.name, From: shown(entry.Layout), To: shown(entry.Layout), Unneeded: true}
		return nil
	}
	s.subject = check.Subject{Fleet: s.fleet, From: s.job.From, To: s.job.To, Rows: s.job.Total, Offline: s.job.Offline, Resumed: resumed}
	if s.subject.Sources, err = table.Parts(s.fleet, s.name, s.job.From); err != nil {
		return err
	}
	if s.subject.Targets, err = table.Parts(s.fleet, s.name, s.job.To); err != nil {
		return err
	}
	s.plan = &Plan{Table: s.name, From: shown(s.job.From), To: shown(s.job.To), Resumed: resumed}
	if entry.State != catalog.Moving { // behind a fence the sources have other names, and cannot have changed
		if err := s.check(ctx); err != nil {
			return err
		}
	} else {
		findings = append(findings, check.Finding{Name: "fence", Warnings: []string{"a cut-over has begun, so the table is out of service and was not checked; finish the split, or abort it"}})
	}
	s.plan.add(findings...)
	return nil
}

func (s *splitting) checkSameJob() error {
	o, to := s.options, s.job.To
	on, err := placement(s.fleet, o, to)
	switch {
	case err != nil:
		return err
	case s.job.Phase == job.Aborting:
		return fmt.Errorf("an abort is unfinished; run %s again", advice.Command("abort", s.name))
	case !to.PlacedAs(cmp.Or(o.Shards, to.Shards), on) || checkRule(to, o) != nil || o.Offline != s.job.Offline ||
		o.UniquePerShard && len(s.job.NewLookups()) > 0:
		return fmt.Errorf("another split is unfinished, to %d shards by %s on %s; finish it with %s, or undo it with %s",
			to.Shards, to.Key, strings.Join(to.On, ","), resuming(s.job), advice.Command("abort", s.name))
	}
	return nil
}

// resuming returns the command that goes on with a job.
func resuming(j *job.Job) string {
	if j.Offline {
		return advice.Command("split", j.Table, "--offline")
	}
	return advice.Command("split", j.Table)
}

// newJob sets no job if the table is as asked already.
func (s *splitting) newJob(ctx context.Context, entry catalog.Entry) (findings []check.Finding, err error) {
	o, from := s.options, entry.Layout
	on, err := placement(s.fleet, o, from)
	// With one shard, no row depends on the key or the rule, so they can be chosen anew.
	// That is the way back from a split that did not match the code.
	anew := from == nil || from.Shards == 1 && o.Key != "" && checkRule(from, o) != nil
	switch {
	case err != nil:
		return nil, err
	case o.Shards == 0:
		return nil, errNoShards
	case entry.State != "" && entry.State != catalog.Ready:
		return nil, fmt.Errorf("a migration has left it in the state %q; run that again first", entry.State)
	case !anew:
		if err := checkRule(from, o); err != nil || from.PlacedAs(o.Shards, on) {
			return nil, err
		}
	}
	sources, err := table.Parts(s.fleet, s.name, from)
	if err != nil {
		return nil, err
	}
	// The fingerprint comes first, so that it shows any change under what is read after it.
	definitions, err := table.Definitions(ctx, sources, from)
	if err != nil {
		return nil, err
	}
	j := &job.Job{Table: s.name, From: from, Offline: o.Offline, Schema: ddl.Fingerprint(definitions...)}
	t, err := sources[0].Describe(ctx)
	if err == nil && anew {
		j.To, err = firstLayout(s.name, t, o, on)
	} else if err == nil {
		j.To, err = nextLayout(from, o, on)
	}
	if err != nil {
		return nil, err
	}
	if from != nil {
		j.To.Generation = from.Generation + 1
	}
	if len(sources) == 1 {
		var finding check.Finding
		_, j.To.Uniques, finding = lookupsFor(ctx, sources[0], j.To, o)
		findings = append(findings, finding)
	}
	s.job = j
	j.Total, err = estimate(ctx, sources)
	return findings, err
}

func estimate(ctx context.Context, parts []table.Part) (rows int64, err error) {
	for _, p := range parts {
		size, err := p.Size(ctx, countUpTo/len(parts))
		if err != nil {
			return 0, err
		}
		rows += size.Rows
	}
	return rows, nil
}

func (s *splitting) check(ctx context.Context) (err error) {
	if s.subject.Schema, err = s.subject.Sources[0].Describe(ctx); err != nil {
		return err
	}
	if s.subject.Schema.Column(s.job.To.Key) == nil {
		return fmt.Errorf("it has lost its key column %s", s.job.To.Key)
	}
	findings, err := check.Run(ctx, &s.subject, false)
	s.plan.add(findings...)
	for shard, rows := range s.subject.Shares {
		s.plan.Shards = append(s.plan.Shards, Shard{Server: s.job.To.Server(shard), Table: s.job.To.Name(shard), Rows: rows})
	}
	return err
}

func (s *splitting) openReplicas(ctx context.Context) (replicas []*server.Server) {
	finding := check.Finding{Name: "replicas"}
	for i, dsn := range s.options.Replicas {
		replica, err := server.Open(ctx, fmt.Sprintf("replica %d", i+1), dsn)
		if err == nil {
			replicas = append(replicas, replica)
			_, err = throttle.Lag(ctx, replica)
		}
		if err != nil {
			finding.Failures = append(finding.Failures, err.Error()+"; mend it, or leave its --replica out")
		}
	}
	if len(s.options.Replicas) > 0 {
		s.plan.add(finding)
	}
	return replicas
}
