package shard

import (
	"iter"
	"runtime"
	"strings"
)

// GORM tells a plugin nothing about which of its methods is at work. Where that
// matters, the stack says it. Each question looks for GORM's frames by name, so
// it does not depend on what other libraries wrap around a callback.

const gormPackage = "gorm.io/gorm"

// callers yields the names of the functions under way, innermost first,
// starting above the caller of the function that asks.
func callers(counters []uintptr) iter.Seq[string] {
	const ownFrames = 4 // runtime.Callers, this function, the one that asks and its caller
	frames := runtime.CallersFrames(counters[:runtime.Callers(ownFrames, counters)])
	return func(yield func(string) bool) {
		for {
			if frame, more := frames.Next(); !yield(frame.Function) || !more {
				return
			}
		}
	}
}

const deepestWrapping = 64

// scopeOfMigrator reports whether a scope is being run by db.Migrator.
func scopeOfMigrator() bool {
	for function := range callers(make([]uintptr, 2)) { // only GORM calls a scope, so little stands between
		if function == gormPackage+".(*DB).Migrator" {
			return true
		}
	}
	return false
}

// withinMigrator reports whether GORM's own migrator makes the current call.
func withinMigrator() bool {
	for function := range callers(make([]uintptr, deepestWrapping)) {
		if strings.HasPrefix(function, gormPackage+"/migrator.") {
			return true
		}
	}
	return false
}

// isBatch reports whether the callbacks under way were started by CreateInBatches.
func isBatch() bool {
	previous := ""
	for function := range callers(make([]uintptr, deepestWrapping)) {
		if previous == gormPackage+".(*processor).Execute" {
			return strings.Contains(function, ".CreateInBatches.")
		}
		previous = function
	}
	return false
}
