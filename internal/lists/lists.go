// Package lists has the one operation on slices that the standard library lacks and that
// writing SQL needs all the time. It never changes its input, and keeps the order of the items.
package lists

// Map returns what convert gives for each item.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
