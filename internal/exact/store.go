package exact

import "database/sql/driver"

// Store is Carry and then Write, for a value that goes into a column of the very
// type that it was read from. In a neutral session most such columns take the
// bytes as they are, which spares the server an expression for every value of a bulk copy.
func (t Type) Store(read driver.Value) (Expr, error) {
	// JSON, BIT, ENUM, SET, UUID and INET columns would read bytes as their internal form, not as their text.
	takesBytes := t.Kind != JSON && t.Kind != Bit && !t.members && (t.Kind != Text || t.charset != "")
	if data, ok := read.([]byte); ok && len(data) > 0 && t.Session.Neutral && takesBytes {
		return bound(read), nil
	}
	value, err := t.Carry(read)
	if err != nil {
		return Expr{}, err
	}
	return Write(value), nil
}
