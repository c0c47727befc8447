package exact

import (
	"database/sql/driver"
	"fmt"
)

// Printed returns a value as the server would print it, whichever Go type the DSN made the driver choose.
// NULL is the empty string. It is for settings and metadata, and loses what makes a row's value exact.
func Printed(value driver.Value) string {
	switch v := value.(type) {
	case nil:
		return ""
	case []byte:
		return string(v)
	case bool:
		if v {
			return "1"
		}
		return "0"
	}
	return fmt.Sprint(value)
}
