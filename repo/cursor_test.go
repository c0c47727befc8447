package repo

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/gormshard/gormshard/internal/exact"
)

// Users store cursors. If this one stops decoding, add a version instead.
const pinnedCursor = "AVgfGwE6qv3eABgyMDI0LTAyLTI5IDEyOjAwOjAwLjI1MAU0MDk5Da-mCA"

var (
	pinnedOrder = order{
		{term{"note", false}, parseColumnType("varchar(9)", "latin1_bin", true)},
		{term{"created_at", true}, parseColumnType("datetime(3)", "", false)},
		{term{"id", false}, parseColumnType("bigint", "", false)},
	}
	pinnedPosition = position{nil, exact.Value{Type: pinnedOrder[1].typ.carried, Data: "2024-02-29 12:00:00.250"}, int64(4099)}
)

func TestExactCursorFormatIsPinned(t *testing.T) {
	const pinned = "Age2ORyW_Cs4AukQMDE3MzA2MTU0MDAuMjUwRI7kBA"
	o := order{pinnedOrder[0], {term{"seen_at", false}, parseColumnType("timestamp(3)", "", false)}}
	at := position{exact.Value{Type: o[0].typ.carried, Data: "\xe9"}, exact.Value{Type: o[1].typ.carried, Data: "01730615400.250"}}
	if got := encodeCursor(at, "orders", o); got != pinned {
		t.Errorf("encoded as %s", got)
	}
	if got, err := decodeCursor(pinned, "orders", o); err != nil || !slices.Equal(got, at) {
		t.Errorf("decoded as %v, %v", got, err)
	}
}

func TestFirstVersionHoldsWhatTheConnectionShowed(t *testing.T) {
	o := order{pinnedOrder[0], {term{"seen_at", false}, parseColumnType("timestamp", "", false)}}
	at, err := decodeCursor(sealed(slices.Concat([]byte{plainVersion}, fingerprint("orders", o), []byte("\x03é\x142024-11-03 01:30:00"))), "orders", o)
	local := exact.Value{Type: parseColumnType("datetime", "", false).carried, Data: "2024-11-03 01:30:00"}
	if err != nil || !slices.Equal(at, position{"é", local}) {
		t.Errorf("decoded as %v, %v", at, err)
	}
}

func TestCursorFormatIsPinned(t *testing.T) {
	if got := encodeCursor(pinnedPosition, "orders", pinnedOrder); got != pinnedCursor {
		t.Errorf("encoded as %s", got)
	}
	if got, err := decodeCursor(pinnedCursor, "orders", pinnedOrder); err != nil || !slices.Equal(got, pinnedPosition) {
		t.Errorf("decoded as %v, %v", got, err)
	}
}

func TestDamagedCursorIsRefused(t *testing.T) {
	for i := range len(pinnedCursor) {
		for _, cursor := range []string{pinnedCursor[:i], pinnedCursor[:i] + "_" + pinnedCursor[i+1:]} {
			if _, err := decodeCursor(cursor, "orders", pinnedOrder); cursor != pinnedCursor && !errors.Is(err, ErrBadCursor) {
				t.Errorf("%q: got %v", cursor, err)
			}
		}
	}
}

func TestCursorOfAnotherVersionSaysSo(t *testing.T) {
	_, err := decodeCursor(sealed([]byte{3, 7, 7}), "orders", pinnedOrder)
	if !errors.Is(err, ErrBadCursor) || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("got %v", err)
	}
}

// Anyone can compute the checksum, so what it covers is input too.
func FuzzCursorValues(f *testing.F) {
	f.Add([]byte("\x00\x0b2024-02-29\x024"))
	f.Add([]byte("\x02'\x02'\x02'"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, values []byte) {
		cursor := sealed(slices.Concat([]byte{plainVersion}, fingerprint("orders", pinnedOrder), values))
		at, err := decodeCursor(cursor, "orders", pinnedOrder)
		if err != nil {
			if !errors.Is(err, ErrBadCursor) {
				t.Fatalf("got %v", err)
			}
			return
		}
		pinnedOrder.after(at)
		again, err := decodeCursor(encodeCursor(at, "orders", pinnedOrder), "orders", pinnedOrder)
		if err != nil || !slices.Equal(again, at) {
			t.Fatalf("%v came back as %v, %v", at, again, err)
		}
	})
}

func sealed(data []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}
