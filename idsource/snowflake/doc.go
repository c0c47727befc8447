// Package snowflake issues IDs that are made of a time, a datacenter, a worker
// and a sequence number, with no round trip per ID. The time is counted in ticks
// of a fixed length, and the sequence number tells apart the IDs of one tick.
//
// [New] leases a worker number together with ten seconds of time from MySQL, and
// issues only IDs whose time lies inside the lease. No two leases of a worker
// overlap, so no clock step, restart or pause makes an ID repeat. [NewFixed]
// needs no database and gives no such promise.
//
// The IDs use nearly all their bits, so a table that is sharded by another column
// needs shard.Table.PlainIDs. A [Source] gains nothing from an idsource.Buffer,
// under which an ID's time would be that of its fetch and not of its use.
package snowflake
