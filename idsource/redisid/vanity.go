package redisid

import (
	"strconv"
	"strings"
)

// Vanity is a rule for QueueOptions.Withhold. It picks about one number in 10,000,
// none below 10,000, and will never change. It picks a number that
//   - ends in five equal digits: 88888, 100000, 2566666;
//   - counts up or down through five digits or more: 12345, 123456, 987654; or
//   - ends in 1314520 or 5201314, which sound like "I love you for life" in Chinese.
func Vanity(id int64) bool {
	if id < 10_000 {
		return false
	}
	if tail := id % 10_000_000; id%100_000%11_111 == 0 || tail == 1314520 || tail == 5201314 {
		return true
	}
	if step := id%10 - id/10%10; step != 1 && step != -1 {
		return false
	}
	digits := strconv.FormatInt(id, 10)
	return strings.Contains("123456789", digits) || strings.Contains("9876543210", digits)
}
