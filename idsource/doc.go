// Package idsource defines where global IDs come from.
//
// A [Source] issues IDs from named sequences and never issues one twice. It
// may leave gaps. The packages mysqlid, redisid and snowflake hold the sources
// that survive a restart, [Memory] is one for unit tests, and package
// idsourcetest checks a source of your own.
//
// A [Buffer] stands in front of any source and fetches IDs ahead of use, a
// block of many at a time, so that taking an ID costs no round trip.
//
// In every source of this module a name is 1 to 255 bytes of UTF-8, and one
// call reserves 1 to 1,048,576 IDs.
package idsource
