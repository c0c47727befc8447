package ddl

import (
	"strings"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func TestAShardIsMadeLikeItsSource(t *testing.T) {
	quoted := strings.NewReplacer("~", "`").Replace
	source := TableDefinition(quoted(`CREATE TABLE ~t_1~ (
  ~a AUTO_INCREMENT~ int NOT NULL AUTO_INCREMENT COMMENT 'no AUTO_INCREMENT',
  ~b~ text DEFAULT ' AUTO_INCREMENT',
  KEY ~fk_t_1_line_1~ (~b~(9)),
  CONSTRAINT ~chk_~~b_1~ CHECK (1),
  CONSTRAINT ~t_1_chk_1~ CHECK (1)
) ENGINE=InnoDB AUTO_INCREMENT=9 COMMENT=' AUTO_INCREMENT=9'`))
	want := quoted(`CREATE TABLE IF NOT EXISTS ~t_g2_2~ (
  ~a AUTO_INCREMENT~ int NOT NULL COMMENT 'no AUTO_INCREMENT',
  ~b~ text DEFAULT ' AUTO_INCREMENT',
  KEY ~fk_t_line_1~ (~b~(9)),
  CONSTRAINT ~chk_~~b_g2_2~ CHECK (1),
  CONSTRAINT ~t_chk_1_g2_2~ CHECK (1)
) ENGINE=InnoDB COMMENT=' AUTO_INCREMENT=9'`)
	from, to := &layout.Layout{Table: "t", Shards: 2, Generation: 1}, &layout.Layout{Table: "t", Shards: 4, Generation: 2}
	if got := source.Logical(from, 1).OfShard(from, to, 2).CreateAs(to.Name(2)); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
