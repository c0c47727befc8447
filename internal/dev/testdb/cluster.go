package testdb

import (
	"testing"

	"github.com/gormshard/gormshard/internal/dev/devserver"
)

// VitessCluster starts an empty keyspace in real processes, for this test alone. It is stopped when the test ends.
// The Keyspace has no Vitess, as the Cluster takes the place of that.
func VitessCluster(tb testing.TB, options devserver.ClusterOptions) (*Keyspace, *devserver.Cluster) {
	tb.Helper()
	cluster, err := devserver.StartCluster(tb.Context(), options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			tb.Error(err)
		}
	})
	k := &Keyspace{Database: &Database{Kind: devserver.Vitess, Name: devserver.KeyspaceName, DSN: cluster.DSN()}}
	k.Database.Direct = k.Database.Open(tb)
	for _, shard := range cluster.Shards {
		k.Shards = append(k.Shards, (&Database{DSN: shard.MySQL.DSN(devserver.ShardDatabase)}).Open(tb))
	}
	return k, cluster
}
