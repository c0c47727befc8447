package check

import (
	"context"
)

// shardKey needs keys that are equal only if they hash alike, and no row without one.
func shardKey(ctx context.Context, s *Subject, f *Finding) error {
	key := s.Schema.Column(s.To.Key)
	switch {
	case key.Generated:
		f.fail("%s is generated, so an INSERT does not show it; choose another with --key", key.Name)
	case key.CanBeKey(s.To.TextKey):
	case !key.Is("char", "varchar"):
		f.fail("%s is a %s; choose an integer or a string with --key", key.Name, key.Type)
	default:
		f.fail("%s has the collation %s, in which equal strings can hash differently; change it to utf8mb4_bin", key.Name, key.Collation)
	}
	for i := 0; i < len(s.Sources) && !key.NotNull; i++ {
		p := s.Sources[i]
		keyless, err := p.Server.Record(ctx, "SELECT 1 FROM "+p.Quoted()+" WHERE "+key.Quoted()+" IS NULL LIMIT 1")
		if err != nil {
			return err
		}
		if keyless != nil {
			f.fail("%s is NULL in some rows of %s, so no shard is theirs; give them a key", key.Name, p)
		}
	}
	return nil
}
