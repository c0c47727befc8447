package repo

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/gormshard/gormshard/internal/exact"
)

// A cursor is a stored format. It is the unpadded base64url of:
//
//	1 byte   the version
//	8 bytes  the fingerprint of the table and order
//	...      for each key, a uvarint: 0 for NULL, or 1 + the length of the text that follows
//	4 bytes  the big-endian CRC-32 (IEEE) of all the above
//
// In version 1 the text is as the connection showed it, and in version 2 as package exact reads it.
// Version 1 is written whenever the two agree, so that older programs can read the cursor.
const (
	plainVersion    = 1
	exactVersion    = 2
	fingerprintSize = 8
	// maxCursorLength is far above what an index key of 3,072 bytes can need.
	maxCursorLength = 32 << 10
)

var errDamagedCursor = fmt.Errorf("%w: it is damaged or cut short", ErrBadCursor)

func encodeCursor(at position, table string, o order) string {
	data := append([]byte{plainVersion}, fingerprint(table, o)...)
	for _, value := range at {
		if value == nil {
			data = append(data, 0)
			continue
		}
		text := fmt.Sprint(value)
		if carried, ok := value.(exact.Value); ok {
			text, ok = carried.Plain()
			if !ok && text != "" {
				data[0] = exactVersion
			}
		}
		data = append(binary.AppendUvarint(data, uint64(len(text))+1), text...)
	}
	data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	return base64.RawURLEncoding.EncodeToString(data)
}

func decodeCursor(cursor, table string, o order) (position, error) {
	if len(cursor) > maxCursorLength {
		return nil, errDamagedCursor
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(cursor)
	if err != nil || len(data) < 1+crc32.Size {
		return nil, errDamagedCursor
	}
	data, checksum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	if binary.BigEndian.Uint32(checksum) != crc32.ChecksumIEEE(data) {
		return nil, errDamagedCursor
	}
	if data[0] != plainVersion && data[0] != exactVersion {
		return nil, fmt.Errorf("%w: it has version %d, and this program reads up to version %d", ErrBadCursor, data[0], exactVersion)
	}
	values, ok := bytes.CutPrefix(data[1:], fingerprint(table, o))
	if !ok {
		return nil, fmt.Errorf("%w: it belongs to another table or order", ErrBadCursor)
	}
	return decodePosition(values, o, data[0])
}

func decodePosition(data []byte, o order, version byte) (_ position, err error) {
	at := make(position, len(o))
	for i, key := range o {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n)+1 {
			return nil, errDamagedCursor
		}
		data = data[n:]
		if size > 0 {
			if at[i], err = key.typ.parse(string(data[:size-1]), version); err != nil {
				return nil, fmt.Errorf("%w: its value for %s does not suit the column", ErrBadCursor, key.term.name)
			}
			data = data[size-1:]
		}
	}
	if len(data) > 0 {
		return nil, errDamagedCursor
	}
	return at, nil
}

// fingerprint identifies a table and an order. It leaves out the shard layout, the index's
// name and the columns' sizes, so that a cursor survives a change of those.
func fingerprint(table string, o order) []byte {
	text := []byte(table)
	for _, key := range o {
		text = fmt.Appendf(text, "\x00%s\x00%c", key.term, key.typ.kind)
	}
	sum := sha256.Sum256(text)
	return sum[:fingerprintSize]
}
