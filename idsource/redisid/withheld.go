package redisid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gormshard/gormshard/idsource/internal/request"
)

// maxListed is the widest range that Unclaimed tries, number by number.
const maxListed = 10_000_000

// ErrClaimed reports that a withheld number has been given out already.
var ErrClaimed = errors.New("the number is already claimed")

// Claims is a durable record of the withheld numbers that have been given out.
// *mysqlid.Claims is one.
type Claims interface {
	// Claim records id as taken. For one name and id, it reports true to at
	// most one call, ever.
	Claim(ctx context.Context, name string, id int64) (bool, error)

	// Claimed returns the taken numbers in the range from..to, in ascending order.
	Claimed(ctx context.Context, name string, from, to int64) ([]int64, error)
}

// Withholds reports whether the Queue's rule holds id back.
func (q *Queue) Withholds(_ string, id int64) bool { return id > 0 && q.cache.withhold(id) }

// Claim gives the withheld number id to the caller, who may then create a row
// with it. Every other call for that number fails with ErrClaimed. After any
// other error the number may be taken though nobody has it.
func (q *Queue) Claim(ctx context.Context, name string, id int64) (err error) {
	defer func() { err = request.Failed(fmt.Sprintf("redisid: claim %d of", id), name, err) }()
	if err := q.checkClaims(ctx, name); err != nil {
		return err
	}
	if !q.Withholds(name, id) {
		return errors.New("the number is not withheld, so the queue may issue it; choose one from Unclaimed")
	}
	won, err := q.claims.Claim(ctx, name, id)
	if err == nil && !won {
		return ErrClaimed
	}
	return err
}

// Unclaimed returns, in ascending order, the withheld numbers in the range from..to
// that nobody has claimed. The range may span up to 10,000,000 numbers.
func (q *Queue) Unclaimed(ctx context.Context, name string, from, to int64) (ids []int64, err error) {
	defer func() { err = request.Failed("redisid: list the unclaimed numbers of", name, err) }()
	from = max(from, 1)
	if err := q.checkClaims(ctx, name); err != nil || to < from {
		return nil, err
	}
	if to-from >= maxListed {
		return nil, fmt.Errorf("the range %d..%d is too wide; list up to %d numbers at a time", from, to, maxListed)
	}
	claimed, err := q.claims.Claimed(ctx, name, from, to)
	if err != nil {
		return nil, err
	}
	for offset := range to - from + 1 {
		if offset%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if id := from + offset; q.cache.withhold(id) {
			if _, taken := slices.BinarySearch(claimed, id); !taken {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}

func (q *Queue) checkClaims(ctx context.Context, name string) error {
	if isNil(q.claims) {
		return errors.New("the queue has nowhere to record claims; set QueueOptions.Claims, as from mysqlid.NewClaims")
	}
	return q.cache.check(ctx, name)
}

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
