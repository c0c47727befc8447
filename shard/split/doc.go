// Package split moves a live table to shards, or to other shards, without losing
// a write. It is the library behind the shardctl command.
//
//	admin, err := split.Open(ctx, dsn, nil)
//	if err != nil { ... }
//	defer admin.Close()
//	_, err = admin.Split(ctx, "users", split.Options{Shards: 16})
//
// Split checks the table, copies it in chunks while it follows the binlog, and
// compares every row. Then it renames the old table away, copies the last
// changes and stores the new layout. Applications that run the shard plugin wait
// for that moment, and go on with the shards. Called again after any failure,
// Split resumes.
//
// SplitFamily does the same for tables that foreign keys tie together, behind
// one fence. Unsplit gives plain tables back. Handover moves the whole database to Vitess.
package split
