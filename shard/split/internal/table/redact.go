package table

import (
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/gormshard/gormshard/shard/internal/fault"
)

// namesOnly lists the server's errors whose text has names and numbers, and never a value.
var namesOnly = []uint16{
	1020, 1021, 1030, 1040, 1044, 1045, 1048, 1049, 1053, 1054, 1114, 1118, 1142, 1143, 1146, 1153, 1176, 1197, 1203, 1205, 1206, 1213,
	1226, 1227, 1264, 1265, 1290, 1301, 1317, 1406, 1412, 1665, 1792, 1836, 1927, 3572, 3819, 4025, 4031,
}

// Redact takes the values out of a server's error about rows. It keeps the number.
func Redact(err error) error {
	cause := fault.Server(err)
	if cause == nil || slices.Contains(namesOnly, cause.Number) {
		return err
	}
	message := "the server's message is left out, as it may quote a row"
	if at := strings.LastIndex(cause.Message, "' for key '"); cause.Number == fault.DuplicateKey && at >= 0 {
		message = "Duplicate entry" + cause.Message[at+1:]
	}
	return &mysql.MySQLError{Number: cause.Number, SQLState: cause.SQLState, Message: message}
}
