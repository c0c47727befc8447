// Package plan turns SQL on logical tables into statements on their shards, or into a refusal.
//
// The invariant is that the statements together do what the caller's would do on one table. Where that is not
// certain, the statement is refused. What is sent is cut from the caller's own text, never printed from a syntax
// tree, and the servers do all the sorting, grouping and arithmetic. The package does no I/O.
//
// [Build] analyses a text once, into a [Plan]. [Plan.Route] and [Plan.InsertRows] then write the statements for one
// set of bound values. Analysis starts in analyzer.go and writing in render.go; tree.go has what passes between them.
//
// The terms of analysis:
//   - A span is a range of tokens. An edit is a span that is not sent as written, such as a table's name.
//   - A block is one SELECT, or the rows that an UPDATE or DELETE chooses. A source is one entry of its FROM.
//   - A filter is what the conditions say about a source's key or ID. It chooses the source's shards.
//   - A source sits beside another if a join keeps their matching rows in shards of the same number.
//
// The ways to read several shards:
//   - A pushdown writes a block in two levels. Each branch of the inner level reads one shard of the driving source,
//     and gives values called atoms. The outer level groups, sorts and limits the UNION ALL of the branches.
//   - A union writes one source as a derived table over its shards. It serves where no pushdown does.
//     A feed narrows it to the values that the other side of a join has.
//   - Over several servers, an [Input] gathers the branches in a temporary table, or a [Stream] merges sorted rows.
//   - An import takes the place of a source that is on another server than the rest: its rows, which a [Side] has read.
//
// The steps that can come before a write:
//   - A [Locate] asks the lookup of a global unique index for the slots of the rows. A read can have one too.
//   - A [Probe] looks for a row that an assignment would move to another shard.
//   - A Pick locks the rows to change and gives their images: the key, the primary key and the columns of lookups.
package plan
