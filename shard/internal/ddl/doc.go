// Package ddl changes the schemas of sharded tables, and keeps their lookups in step.
//
// A migration is the work of one Runner, under a lock that all processes share. A Change
// is one alteration of a logical table, and a Target is one shard that gets it. A lookup is
// the table that makes a unique index hold over all shards; see package lookup.
// A Fence replaces all the shards of a table with others, at the end of a split.
//
// DDL has no transactions, so a migration can stop between any two statements. Its steps are
// ordered so that no process then gets a wrong answer, and so that running the same migration
// again finishes it. In particular, shards are changed in order, so all of them have what the
// last one has. And the catalog calls a lookup ready only while every row has its entry.
package ddl
