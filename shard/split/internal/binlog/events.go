package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

// eventSizeAt is where an event's header has the size of the event.
const eventSizeAt = 9

// A decoder turns raw events into parsed ones. The library would do so itself,
// but it reads a compressed transaction with a parser that has none of our
// options: timestamps come in the local zone, and every table's rows are decoded.
type decoder struct {
	parser    *replication.BinlogParser
	checksums bool // events end in one
}

func newDecoder(flavor string, rows func(*replication.RowsEvent, []byte) error) *decoder {
	parser := replication.NewBinlogParser()
	parser.SetFlavor(flavor)
	parser.SetTimestampStringLocation(time.UTC)
	parser.SetRowsEventDecodeFunc(rows)
	parser.SetTableMapOptionalMetaDecodeFunc(func([]byte) error { return nil })
	return &decoder{parser: parser}
}

// each calls visit with the event, or with each one inside it. It leaves out those that cannot change a row.
func (d *decoder) each(raw []byte, visit func(*replication.BinlogEvent) error) error {
	switch kind := replication.EventType(raw[4]); kind {
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return d.eachInside(raw, visit)
	case replication.FORMAT_DESCRIPTION_EVENT, replication.TABLE_MAP_EVENT, replication.QUERY_EVENT,
		replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
	default:
		if !holdsRows(kind) {
			return nil
		}
	}
	event, err := d.parse(raw)
	if err != nil {
		return err
	}
	if format, ok := event.Event.(*replication.FormatDescriptionEvent); ok {
		d.checksums = format.ChecksumAlgorithm == replication.BINLOG_CHECKSUM_ALG_CRC32
	}
	return visit(event)
}

func holdsRows(kind replication.EventType) bool {
	return kind >= replication.WRITE_ROWS_EVENTv0 && kind <= replication.DELETE_ROWS_EVENTv1 ||
		kind >= replication.WRITE_ROWS_EVENTv2 && kind <= replication.DELETE_ROWS_EVENTv2 ||
		kind >= replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1 && kind <= replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1 ||
		kind == replication.PARTIAL_UPDATE_ROWS_EVENT
}

// parse drops the library's errors and panics, which quote the event with the rows in it.
func (d *decoder) parse(raw []byte) (event *replication.BinlogEvent, err error) {
	defer func() {
		if recover() != nil || err != nil {
			err = fmt.Errorf("the binlog has a %s that cannot be decoded; %w", replication.EventType(raw[4]), ErrBroken)
		}
	}()
	return d.parser.Parse(raw)
}

var errPayload = fmt.Errorf("the binlog has a compressed transaction that cannot be unpacked; %w", ErrBroken)

// eachInside unpacks one event at a time, so a large transaction takes no more memory than its packed form.
func (d *decoder) eachInside(raw []byte, visit func(*replication.BinlogEvent) error) error {
	var checksum int
	if d.checksums {
		checksum = replication.BinlogChecksumLength
	}
	payload, packed, ok := payloadOf(raw[replication.EventHeaderSize : len(raw)-checksum])
	if !ok {
		return errPayload
	}
	var events io.Reader = bytes.NewReader(payload)
	if packed {
		unpacker, err := zstd.NewReader(events, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return errPayload
		}
		defer unpacker.Close()
		events = unpacker
	}
	for header := make([]byte, replication.EventHeaderSize); ; {
		if _, err := io.ReadFull(events, header); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errPayload
		}
		size := int(binary.LittleEndian.Uint32(header[eventSizeAt:]))
		if size < len(header) {
			return errPayload
		}
		// An inner event has no checksum. The parser expects room for one, and does not verify it.
		inner := make([]byte, size+checksum)
		if _, err := io.ReadFull(events, inner[copy(inner, header):size]); err != nil {
			return errPayload
		}
		binary.LittleEndian.PutUint32(inner[eventSizeAt:], uint32(len(inner)))
		if err := d.each(inner, visit); err != nil {
			return err
		}
	}
}

// payloadOf skips the fields before the events. Each is a type, a length and a value.
func payloadOf(body []byte) (payload []byte, packed, ok bool) {
	for len(body) > 0 && body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		if len(body) < 3 || len(body) < 2+int(body[1]) {
			return nil, false, false
		}
		if body[0] == replication.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			method, _, _ := mysql.LengthEncodedInt(body[2:])
			if method != replication.ZSTD && method != replication.NONE {
				return nil, false, false
			}
			packed = method == replication.ZSTD
		}
		body = body[2+int(body[1]):]
	}
	if len(body) == 0 {
		return nil, false, false
	}
	return body[1:], packed, true
}
