// Package xa names the branches of a transaction that spans servers, records
// its outcome, and settles the branches that a failure has left prepared.
//
// One server, the decider, runs a plain transaction. Each of the others runs an XA
// transaction, a branch. To commit, the decider inserts a row, the decision; then the
// branches are prepared; then the decider commits, and that decides for all.
//
// The decision is inserted before any branch is prepared. So whoever finds a prepared branch
// can learn its outcome by inserting a decision to abort under the same key. That INSERT
// waits while the decider may still commit, and fails with a duplicate key if it has.
package xa

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
)

// formatID marks XIDs of this layout: "gs" and version 1.
const formatID = 0x677301

// A Tag stands for one server of one database in an XID.
type Tag string

const tagLength = 24

// NewTag returns a server's Tag. The database's name keeps a restored copy on
// the same server from settling the original's branches.
func NewTag(cluster, server, database string) Tag {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", cluster, server, database))
	return Tag(hex.EncodeToString(sum[:])[:tagLength])
}

// A Session names a connection, which holds the session's Lock while it lasts. CONNECTION_ID()
// would not do, because after a restart the server gives the same number to another connection.
type Session string

// NewSession returns a name that fills what two Tags leave of an XID's 64-byte qualifier.
func NewSession() Session { return Session(rand.Text()[:16]) }

// Lock returns a name for GET_LOCK.
func (s Session) Lock() string { return "gormshard:" + string(s) }

// An XID names one branch.
type XID struct {
	Transaction string // the key of the decision row
	Decider     Tag    // where that row is
	Branch      Tag
	Owner       Session // the connection that started the branch
}

// NewTransaction returns a key for a decision row.
func NewTransaction() string { return rand.Text()[:26] }

// String returns the XID as SQL, which cannot bind one.
func (x XID) String() string {
	return fmt.Sprintf("'%s','%s%s%s',%d", x.Transaction, x.Decider, x.Branch, x.Owner, formatID)
}

var xidPattern = regexp.MustCompile(`^([A-Z2-7]{26})([0-9a-f]{24})([0-9a-f]{24})([A-Z2-7]{16})$`)

func parse(format int64, data string) (XID, bool) {
	parts := xidPattern.FindStringSubmatch(data)
	if format != formatID || parts == nil {
		return XID{}, false
	}
	return XID{parts[1], Tag(parts[2]), Tag(parts[3]), Session(parts[4])}, true
}
