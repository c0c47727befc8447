package router

import (
	"errors"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// The server's errors for a name that means nothing, or two things.
const unknownTable, ambiguousColumn, unknownTableIn = 1051, 1052, 1109

// blameNames replaces a refusal by the server's error, if the statement was refused only because a name in it is wrong.
// The planner cannot move a block that has an unknown name, and then finds that it needs several servers at once.
func (j *job) blameNames(refusal error) error {
	if !errors.Is(refusal, fault.ErrUnsupported) || j.planned == nil || j.planned.Plan == nil {
		return refusal
	}
	check := j.planned.NameCheck(j.args)
	if check == nil {
		return refusal
	}
	// The name may be that of a column which was added after the plan was made.
	if j.schemaChanged(j.ctx, j.planned.schemas, 0) {
		return errReplan
	}
	if err := j.prepareOnly(*check); fault.Is(err, fault.UnknownColumn, unknownTable, ambiguousColumn, unknownTableIn) {
		return err
	}
	return refusal
}
