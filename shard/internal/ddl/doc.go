// Package ddl changes the schemas of sharded tables, and keeps their lookups in step.
package ddl
