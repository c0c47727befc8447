package layout_test

import (
	"hash/crc32"
	"testing"

	"github.com/gormshard/gormshard/shard/internal/layout"
)

func TestKeysThatIgnoreCaseAreHashedInOneForm(t *testing.T) {
	const none, uuid = "(none)", "6ba7b810-9dad-11d1-80b4-00c04fd430c8"
	for rule, forms := range map[layout.Rule]map[string]string{
		layout.Fold: {"Acme  ": "acme", " @AZ[`az{~": " @az[`az{~", "": "", "café": none, "a\x00": none, "a\x7f": none, "\xff": none},
		layout.UUID: {
			"6BA7B810-9DAD-11D1-80B4-00C04FD430C8": uuid, "6ba7B8109dad11d180b400c04fd430c8": uuid, uuid + " ": none,
			"6ba7b81-09dad-11d1-80b4-00c04fd430c8": none, "gba7b8109dad11d180b400c04fd430c8": none, "": none,
		},
	} {
		l := layout.First(layout.Spec{Key: "k", TextKey: true, TextRule: rule, Shards: 16})
		for key, form := range forms {
			want := layout.NoSlot
			if form != none {
				want = int(crc32.ChecksumIEEE([]byte(form)) % 1024)
			}
			if slot, ok := l.KeySlot(key); slot != want || ok != (form != none) {
				t.Errorf("%s of %q: got %d, %t; want %d", rule, key, slot, ok, want)
			}
		}
		if allocations := testing.AllocsPerRun(10, func() { l.InSlot(uuid, 0) }); allocations != 0 {
			t.Errorf("%s: %v allocations", rule, allocations)
		}
	}
}
