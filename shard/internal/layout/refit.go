package layout

import "regexp"

var cutName = regexp.MustCompile(`^(.*)([0-9a-f]{8})$`)

// Refit is Constraint for a name that comes from a shard of an earlier layout, which may be nil, without that one's suffix.
// If it was cut there, its checksum is kept, so that the result is what Constraint makes of the whole name.
// That cannot be done for a suffix shorter than the earlier one, as letters are missing.
func (l *Layout) Refit(name string, earlier *Layout, shard int) string {
	parts := cutName.FindStringSubmatch(name)
	if earlier == nil || parts == nil || len([]rune(name+earlier.Suffix(0))) != MaxNameLength {
		return l.Constraint(name, shard)
	}
	start, end := []rune(parts[1]), parts[2]+l.Suffix(shard)
	return string(start[:min(len(start), MaxNameLength-len(end))]) + end
}
