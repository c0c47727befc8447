// Package redisid holds the ID sources that serve IDs from Redis.
//
// Redis can lose writes: it is flushed, evicts keys, restarts from old snapshots
// and fails over to stale replicas. So it never holds the sequence itself, only
// blocks of IDs that were leased, that is reserved for good, from a durable source
// such as a mysqlid.Counter. A block is stamped with the server's run_id and
// master_replid, which every script checks through INFO. After any of those events
// the block is discarded and a new one leased, so there is a gap but never a repeat.
//
// [Counter] issues IDs in order. [Queue] holds them in a list, and can shuffle
// them, take unused ones back and withhold vanity numbers.
//
// Both take a go-redis client for one server, Sentinel or Cluster. Programs whose
// durable sources differ must not share keys: give each its own Prefix.
package redisid
