package layout

import (
	"database/sql/driver"
	"math"
	"strconv"
	"strings"
)

// Int is any value of a signed or unsigned 64-bit column.
type Int struct {
	Negative bool
	Abs      uint64
}

// Signed converts v.
func Signed(v int64) Int {
	if v < 0 {
		return Int{Negative: true, Abs: -uint64(v)}
	}
	return Int{Abs: uint64(v)}
}

// exactInFloat is where a float64 stops telling neighbouring integers apart.
const exactInFloat = 1 << 53

// ParseInt returns the one integer that a bound value equals in SQL. It gives
// up on values that the server would round, truncate or match loosely.
func ParseInt(value driver.Value) (Int, bool) {
	switch v := value.(type) {
	case int64:
		return Signed(v), true
	case uint64:
		return Int{Abs: v}, true
	case float64:
		return Signed(int64(v)), v == math.Trunc(v) && math.Abs(v) < exactInFloat
	case []byte:
		return ParseInt(string(v))
	case string:
		v = strings.Trim(v, " ")
		if signed, err := strconv.ParseInt(v, 10, 64); err == nil {
			return Signed(signed), true
		}
		unsigned, err := strconv.ParseUint(v, 10, 64)
		return Int{Abs: unsigned}, err == nil
	}
	return Int{}, false
}

// Int64 returns i if it fits.
func (i Int) Int64() (int64, bool) {
	if i.Negative {
		return int64(-i.Abs), true
	}
	return int64(i.Abs), i.Abs <= math.MaxInt64
}

// Value returns i as a value to bind.
func (i Int) Value() driver.Value {
	if v, ok := i.Int64(); ok {
		return v
	}
	return i.Abs
}

func (i Int) String() string {
	if i.Negative {
		return "-" + strconv.FormatUint(i.Abs, 10)
	}
	return strconv.FormatUint(i.Abs, 10)
}

// mod is never negative, unlike the % of Go and of SQL.
func (i Int) mod(n int) int {
	rest := int(i.Abs % uint64(n))
	if i.Negative && rest != 0 {
		return n - rest
	}
	return rest
}
