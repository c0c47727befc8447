package engine

import "github.com/gormshard/gormshard/shard/internal/plan"

// An Explanation is what a statement would do.
type Explanation struct {
	// Tables are the shards that it touches, and Scans the logical tables of which it reads every row.
	Tables, Scans []string
	Statements    []plan.Statement
	// WritesOn names the server of each write in turn, even of one whose text depends on the rows found.
	WritesOn []string
}

// Explain lists what the Op of a Request would do.
func Explain(r *Request, op Op) (*Explanation, error) {
	e := &Explanation{}
	if err := op.Explain(r, e); err != nil {
		return nil, err
	}
	e.Tables, e.Scans = r.Route.Tables, r.Route.Scans
	return e, nil
}

func (e *Explanation) reads(s plan.Statement) { e.Statements = append(e.Statements, s.Flat()...) }

func (e *Explanation) writes(statements ...plan.Statement) {
	for _, s := range statements {
		e.Statements, e.WritesOn = append(e.Statements, s), append(e.WritesOn, s.Server)
	}
}
