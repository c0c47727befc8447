package idhook

// Ability finds an optional interface on a source, or on one that it wraps. S is idsource.Source, which imports this package.
func Ability[T, S any](source S) (T, bool) {
	for {
		ability, ok := any(source).(T)
		wrapper, wraps := any(source).(interface{ Unwrap() S })
		if ok || !wraps {
			return ability, ok
		}
		source = wrapper.Unwrap()
	}
}
