package plan

import (
	"slices"
)

// first returns the first item that matches, or nil.
func first[T any](items []*T, match func(*T) bool) *T {
	if at := slices.IndexFunc(items, match); at >= 0 {
		return items[at]
	}
	return nil
}

// including returns items, with item added unless it is among them.
func including[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}

// is reports whether a node or a value has the type T.
func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// mark sets a key of a map, which it makes on first use; most statements need none of a renderer's maps.
func mark[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
