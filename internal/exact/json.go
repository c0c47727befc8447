package exact

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// The text of a MySQL JSON document loses types. A decimal, a date or a binary string in it
// would come back as a double or a string, and the server parses some doubles slightly wrong.
// So the text is read behind a header, which lists the position and type of such values.
// On writing, JSON_SET replaces each of them with a value of the right type: a patch.

// plainTypes are those that a value's text shows.
const plainTypes = "'OBJECT','ARRAY','STRING','BOOLEAN','NULL','INTEGER','DOUBLE'"

func readJSON(column string) string {
	whole := "JSON_EXTRACT(" + column + ",_utf8mb4'$')" // JSON_TABLE refuses the bare column of a merged derived table
	types := func(path string) string {
		return "(SELECT JSON_OBJECTAGG(CONVERT(_gs_n USING utf8mb4),JSON_TYPE(_gs_v)) FROM JSON_TABLE(" + whole + ",_utf8mb4'" + path +
			"' COLUMNS(_gs_n FOR ORDINALITY,_gs_v JSON PATH _utf8mb4'$')) _gs_j WHERE JSON_TYPE(_gs_v) NOT IN (" + plainTypes + "))"
	}
	header := "JSON_OBJECT(_utf8mb4'root',JSON_TYPE(" + column + "),_utf8mb4'members'," + types("$**.*") + ",_utf8mb4'elements'," + types("$**[*]") + ")"
	// CONCAT gives NULL for more than max_allowed_packet. That becomes '!', so that it is not
	// taken for a NULL column.
	return "CONVERT(IF(" + column + " IS NULL,NULL,IFNULL(CONCAT(" + header + "," + column + "),'!')) USING binary)"
}

// A header maps positions to types. Members of objects and elements of arrays are numbered separately,
// through the whole document. The server numbers a container's children before it descends into them.
type header struct {
	Root              string
	Members, Elements map[int]string
}

// A document is JSON text, and the values to set in it.
type document struct {
	text    string
	patches []Expr // each a path and a value, as JSON_SET takes them
}

// A node is a value of a document.
type node struct {
	step     string     // from its container, in a path
	token    json.Token // its opening bracket, or the whole of a scalar
	children []node
}

var errTooLarge = errors.New("a JSON document is larger than the server's max_allowed_packet; raise that")

func parseDocument(data string, s Session) (*document, error) {
	if data == "!" {
		return nil, errTooLarge
	}
	decoder := json.NewDecoder(strings.NewReader(data))
	decoder.UseNumber()
	w := walk{session: s}
	if decoder.Decode(&w.header) != nil {
		return nil, errMalformed
	}
	w.document.text = data[decoder.InputOffset():]
	root, err := parseNode(decoder, "$")
	if err != nil {
		return nil, errMalformed // the decoder's own error would quote the data
	}
	w.check(root, "", w.header.Root)
	w.visit(root, "")
	if w.err == nil && len(w.header.Members)+len(w.header.Elements) > 0 {
		return nil, errMalformed
	}
	return &w.document, w.err
}

func parseNode(decoder *json.Decoder, step string) (n node, err error) {
	n.step = step
	if n.token, err = decoder.Token(); err != nil {
		return n, err
	}
	opening, isContainer := n.token.(json.Delim)
	if !isContainer {
		return n, nil
	}
	for decoder.More() {
		step := "[" + strconv.Itoa(len(n.children)) + "]"
		if opening == '{' {
			key, err := decoder.Token()
			if err != nil {
				return n, err
			}
			quoted, _ := json.Marshal(key) // a key is a string, which cannot fail
			step = "." + string(quoted)
		}
		child, err := parseNode(decoder, step)
		if err != nil {
			return n, err
		}
		n.children = append(n.children, child)
	}
	_, err = decoder.Token()
	return n, err
}

// A walk goes through a document in the header's order, and collects its patches.
type walk struct {
	session           Session
	header            header
	document          document
	members, elements int
	err               error
}

func (w *walk) visit(container node, outer string) {
	if len(container.children) == 0 {
		return
	}
	path, types, count := outer+container.step, w.header.Elements, &w.elements
	if container.token == json.Delim('{') {
		types, count = w.header.Members, &w.members
	}
	for _, child := range container.children {
		*count++
		w.check(child, path, types[*count])
		delete(types, *count)
	}
	for _, child := range container.children {
		w.visit(child, path)
	}
}

// check adds a patch if the server would read a value's text as another value.
func (w *walk) check(n node, outer, jsonType string) {
	patch := func(value Expr) {
		w.document.patches = append(w.document.patches, Join(",", w.session.utf8(outer+n.step), value))
	}
	number, isNumber := n.token.(json.Number)
	text, isString := n.token.(string)
	switch digits := string(number); {
	case isNumber && jsonType == "DECIMAL":
		patch(decimal(digits))
	case isNumber && strings.ContainsAny(digits, ".eE"):
		if !readExactly(digits) {
			patch(float(digits))
		}
	case isNumber:
		// From text, an integer is unsigned if it needs more than 32 bits.
		size, err := strconv.ParseUint(digits, 10, 64)
		if unsigned := jsonType == "UNSIGNED INTEGER"; err == nil && unsigned && size <= math.MaxUint32 {
			patch(ascii(digits).Between("CAST(", " AS UNSIGNED)"))
		} else if err == nil && !unsigned && size > math.MaxUint32 {
			patch(ascii(digits).Between("CAST(", " AS SIGNED)"))
		}
	case jsonType == "" || strings.Contains(plainTypes, "'"+jsonType+"'"):
	case isString && jsonType == "DATE":
		patch(ascii(text).Between("CAST(", " AS DATE)"))
	case isString && jsonType == "TIME" && hours(text) >= 32:
		// MySQL 8.4 takes each 32 hours for a day when it stores a document, so 40:00 becomes 32:00, and that 24:00.
		w.err = errors.New("a JSON document holds a TIME of 32 hours or more, which the server would store as another")
	case isString && (jsonType == "DATETIME" || jsonType == "TIME"):
		patch(ascii(text).Between("CAST(", " AS "+jsonType+"(6))"))
	case isString && jsonType == "TIMESTAMP":
		patch(asColumn(ascii(text).Between("JSON_ARRAY(", ")"), "TIMESTAMP(6)"))
	default:
		if value, ok := w.session.opaque(text); ok {
			patch(value)
		} else {
			w.err = fmt.Errorf("a JSON document holds a value of type %s, which SQL cannot write again", jsonType)
		}
	}
}

func hours(time string) int {
	digits, _, _ := strings.Cut(strings.TrimPrefix(time, "-"), ":")
	n, _ := strconv.Atoi(digits) // the server has printed them
	return n
}

// readExactly reports whether one multiplication or division of two exact
// doubles gives the number. The server's parser does no more than that.
func readExactly(number string) bool {
	const exactDigits, exactPowers = 15, 22
	mantissa, exponent, _ := strings.Cut(strings.ToLower(number), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	power, _ := strconv.Atoi(exponent) // zero if there is none
	power -= len(fraction)
	return len(strings.TrimLeft(whole+fraction, "-0")) <= exactDigits && -exactPowers <= power && power <= exactPowers
}

// asColumn gives the first element of an array a type that only a column can have.
func asColumn(array Expr, columnType string) Expr {
	return array.Between("(SELECT CAST(_gs_v AS JSON) FROM JSON_TABLE(", ",_utf8mb4'$' COLUMNS(_gs_v "+columnType+" PATH _utf8mb4'$[0]' ERROR ON ERROR)) _gs_j)")
}

// Binary strings show the protocol's number for the type of their column.
const (
	varbinaryType = 15
	bitType       = 16
	binaryType    = 254
)

var blobTypes = map[int]string{249: "TINYBLOB", 250: "MEDIUMBLOB", 251: "LONGBLOB", 252: "BLOB"}

// opaque rebuilds a binary string from its text, if it can.
func (s Session) opaque(text string) (Expr, bool) {
	number, encoded, _ := strings.Cut(strings.TrimPrefix(text, "base64:type"), ":")
	fieldType, errType := strconv.Atoi(number)
	data, errData := base64.StdEncoding.DecodeString(encoded)
	columnType := blobTypes[fieldType]
	switch {
	case errType != nil || errData != nil:
		return Expr{}, false
	case fieldType == bitType:
		bits := ascii("["+new(big.Int).SetBytes(data).String()+"]").Between("CAST(", " AS JSON)")
		return asColumn(bits, "BIT("+strconv.Itoa(8*len(data))+")"), true
	case fieldType == varbinaryType:
		columnType = "VARBINARY(" + strconv.Itoa(len(data)) + ")"
	case fieldType == binaryType:
		columnType = "BINARY(" + strconv.Itoa(len(data)) + ")"
	}
	return asColumn(s.bytes(string(data)).Between("JSON_ARRAY(CAST(", " AS BINARY))"), columnType), columnType != ""
}

func (s Session) utf8(text string) Expr { return s.bytes(text).Between("CONVERT(", " USING utf8mb4)") }

func (d *document) write(s Session) Expr {
	parsed := s.utf8(d.text).Between("CAST(", " AS JSON)")
	if len(d.patches) == 0 {
		return parsed
	}
	return Join(",", parsed, Join(",", d.patches...)).Between("JSON_SET(", ")")
}
