package shard

import (
	"runtime"
	"strings"
)

// GORM tells a plugin nothing about which of its methods is at work. Where that
// matters, the stack says it. Each question looks for GORM's frames by name, so
// it does not depend on what other libraries wrap around a callback.

const gormPackage = "gorm.io/gorm"

// callers fills counters with the calls under way, innermost first,
// starting above the caller of the function that asks.
func callers(counters []uintptr) []uintptr {
	const ownFrames = 4 // runtime.Callers, this function, the one that asks and its caller
	return counters[:runtime.Callers(ownFrames, counters)]
}

// functionAt names the function that made a call. Every statement asks, and runtime.CallersFrames would allocate.
func functionAt(counter uintptr) string {
	return runtime.FuncForPC(counter - 1).Name() // a counter points past its call
}

const deepestWrapping = 64

// The methods of GORM that run a session's scopes, apart from those that run a statement.
const (
	migratorMethod  = gormPackage + ".(*DB).Migrator"
	conditionMethod = gormPackage + ".(*Statement).BuildCondition"
)

// runnerOfScope returns the one of those methods that is running a scope, or nothing.
func runnerOfScope() string {
	for _, counter := range callers(make([]uintptr, 2)) { // only GORM calls a scope, so little stands between
		if function := functionAt(counter); function == migratorMethod || function == conditionMethod {
			return function
		}
	}
	return ""
}

// isBatch reports whether the callbacks under way were started by CreateInBatches.
func isBatch() bool {
	previous := ""
	for _, counter := range callers(make([]uintptr, deepestWrapping)) {
		function := functionAt(counter)
		if previous == gormPackage+".(*processor).Execute" {
			return strings.Contains(function, ".CreateInBatches.")
		}
		previous = function
	}
	return false
}
