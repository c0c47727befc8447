package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gormshard/gormshard/shard/internal/catalog"
	"github.com/gormshard/gormshard/shard/internal/cluster"
	"github.com/gormshard/gormshard/shard/internal/layout"
)

// A Fleet is the main server and any others.
type Fleet struct {
	Main    *Server
	All     []*Server // the main one first
	Cluster *cluster.Cluster

	pools poolSet // shared, as two of the servers may be databases that one account reaches
}

// OpenFleet connects to every server.
func OpenFleet(ctx context.Context, mainDSN string, others map[string]string) (*Fleet, error) {
	f := &Fleet{}
	if err := f.open(ctx, mainDSN, others); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Fleet) open(ctx context.Context, mainDSN string, others map[string]string) (err error) {
	if f.Main, err = f.add(ctx, layout.MainServer, mainDSN); err != nil {
		return err
	}
	pools := map[string]*sql.DB{}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		s, err := f.add(ctx, name, others[name])
		if err != nil {
			return err
		}
		pools[name] = s.plain
	}
	if f.Cluster, err = cluster.New(f.Main.plain, pools); err != nil {
		return err
	}
	for _, s := range f.All {
		if _, err := f.Enrolled(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) add(ctx context.Context, name, dsn string) (*Server, error) {
	s, err := openIn(ctx, &f.pools, name, dsn)
	if err != nil {
		return nil, err
	}
	f.All = append(f.All, s)
	if s.Database() == "" {
		return nil, s.Failed(errors.New("the DSN names no database; add it after the slash"))
	}
	return s, nil
}

// Enrolled reports whether a server has an identity, and refuses a wrong one.
func (f *Fleet) Enrolled(ctx context.Context, s *Server) (bool, error) {
	identity, err := catalog.LoadIdentity(ctx, s.DB)
	if err != nil || identity == (catalog.Identity{}) {
		return false, s.Failed(err)
	}
	_, err = f.Cluster.Verify(ctx, f.Cluster.Server(s.Name))
	return true, err
}

// Find returns the server of a name as a person typed it.
func (f *Fleet) Find(name string) (*Server, error) {
	if found := f.Cluster.Find(name); found != nil {
		return f.All[found.Index], nil
	}
	return nil, fmt.Errorf("server %q is not known; name it with --server %[1]s=DSN", name)
}

// Close ends every connection.
func (f *Fleet) Close() (err error) {
	if f.Cluster != nil {
		err = f.Cluster.Close()
	}
	for _, s := range f.All {
		err = errors.Join(err, s.Close())
	}
	return err
}
