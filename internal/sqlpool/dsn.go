package sqlpool

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// configOf returns a copy of what the MySQL driver has made of a DSN, or nil if a wrapper hides that driver.
func configOf(connector driver.Connector) *mysql.Config {
	if lent, ok := connector.(borrowed); ok {
		connector = lent.Connector
	}
	value := reflect.Indirect(reflect.ValueOf(connector))
	if value.Kind() != reflect.Struct || value.Type().PkgPath() != reflect.TypeFor[mysql.Config]().PkgPath() {
		return nil
	}
	if value = value.FieldByName("cfg"); !value.IsValid() || value.Type() != reflect.TypeFor[*mysql.Config]() {
		return nil
	}
	return (*mysql.Config)(value.UnsafePointer()).Clone()
}

// Param returns a system variable that db's DSN sets. It is empty if there is none, or if a wrapper hides the MySQL driver.
func Param(db *sql.DB, name string) string {
	connector, _ := Physical(db) // nil has no parameters
	config := configOf(connector)
	if config == nil {
		return ""
	}
	for key, value := range config.Params {
		if strings.EqualFold(strings.TrimPrefix(key, "@@"), name) {
			return value
		}
	}
	return ""
}

// CountingLike returns a connector with the clientFoundRows of a model, which decides what an UPDATE reports.
// That is settled in the handshake, so no SET can pass it on. Behind a wrapper the connector stays as it is.
func CountingLike(connector, model driver.Connector) (driver.Connector, error) {
	own, wanted := configOf(connector), configOf(model)
	if own == nil || wanted == nil || own.ClientFoundRows == wanted.ClientFoundRows {
		return connector, nil
	}
	own.ClientFoundRows = wanted.ClientFoundRows
	return mysql.NewConnector(own)
}
