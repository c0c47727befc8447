// Package redisid holds the ID sources that serve IDs from Redis.
//
// Redis forgets: it is flushed, evicts keys, restarts from old snapshots and fails
// over to stale replicas. So it never holds the sequence, only IDs leased from a
// durable source such as a mysqlid.Counter. They are stamped with the server's
// run_id and master_replid, which every script checks through INFO. After any of
// those events the IDs are discarded and new ones leased: a gap, never a repeat.
//
// [Counter] issues IDs in order. [Queue] holds them in a list, and can shuffle
// them, take unused ones back and withhold vanity numbers.
//
// Both take a go-redis client for one server, Sentinel or Cluster. Programs whose
// durable sources differ must not share keys: give each its own Prefix.
package redisid
