package layout

import (
	"fmt"
	"hash/crc32"
)

// A Unique is a unique index without the key, kept over all shards by a lookup
// table on the main server. The JSON form is stored in the catalog.
type Unique struct {
	Index   string   `json:"index"`
	Table   string   `json:"table"`
	Columns []string `json:"columns"`
	// Ready is true once every row is in the lookup. Before, only writes use it.
	Ready bool `json:"ready"`
}

// LookupPrefix starts the name of every lookup table.
const LookupPrefix = "gormshard_unique_"

// LookupName names the lookup table with a definition, so that a changed index gets another.
func (l *Layout) LookupName(definition string) string {
	return fitted(LookupPrefix+l.Table, fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(definition))))
}
