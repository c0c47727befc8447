package repo

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
)

// Users store cursors. If this one stops decoding, add a version instead.
const pinnedCursor = "AVgfGwE6qv3eABgyMDI0LTAyLTI5IDEyOjAwOjAwLjI1MAU0MDk5Da-mCA"

var (
	pinnedOrder = order{
		{term{"note", false}, columnType{kind: stringKind, nullable: true}},
		{term{"created_at", true}, columnType{kind: dateTimeKind}},
		{term{"id", false}, columnType{kind: integerKind}},
	}
	pinnedPosition = position{{}, {String: "2024-02-29 12:00:00.250", Valid: true}, {String: "4099", Valid: true}}
)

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
	_, err := decodeCursor(sealed([]byte{2, 7, 7}), "orders", pinnedOrder)
	if !errors.Is(err, ErrBadCursor) || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

// Anyone can compute the checksum, so what it covers is input too.
func FuzzCursorValues(f *testing.F) {
	f.Add([]byte("\x00\x0b2024-02-29\x024"))
	f.Add([]byte("\x02'\x02'\x02'"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, values []byte) {
		cursor := sealed(slices.Concat([]byte{cursorVersion}, fingerprint("orders", pinnedOrder), values))
		at, err := decodeCursor(cursor, "orders", pinnedOrder)
		if err == nil {
			_, _, err = pinnedOrder.after(at)
		}
		if err != nil {
			if !errors.Is(err, ErrBadCursor) {
				t.Fatalf("got %v", err)
			}
			return
		}
		again, err := decodeCursor(encodeCursor(at, "orders", pinnedOrder), "orders", pinnedOrder)
		if err != nil || !slices.Equal(again, at) {
			t.Fatalf("%v came back as %v, %v", at, again, err)
		}
	})
}

func sealed(data []byte) string {
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}
