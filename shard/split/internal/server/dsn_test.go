package server

import (
	"fmt"
	"testing"
)

func TestParseDSN(t *testing.T) {
	for dsn, want := range map[string]string{
		" u:p@/w@tcp(db:3307)/shop?parseTime=true&charset=gbk&time_zone=x\n": "u p@/w db:3307 shop false",
		"u:p@unix(/run/mysqld.sock)/shop":                                    "u p /run/mysqld.sock shop false",
		"mysql://u:p%2F%23@db/shop":                                          "u p/# db:3306 shop false",
		"MySQL://u:p@ss@[::1]:1/shop/?ssl-mode=required":                     "u p@ss [::1]:1 shop true",
		"mariadb://u@db/%E5%BA%97?tls=true":                                  "u  db:3306 店 true",
		"mysql://u:p@tcp(db)/shop":                                           "u p db:3306 shop false",
		"mysql://u:12/3@db/shop":                                             "",
		"u:p@db:3306/shop":                                                   "",
		"postgres://u:p@db/shop":                                             "",
		"shop":                                                               "",
	} {
		var got string
		if c, err := parseDSN(dsn); err == nil && !c.ParseTime && c.Params == nil {
			got = fmt.Sprintf("%s %s %s %s %t", c.User, c.Passwd, c.Addr, c.DBName, c.TLS != nil)
		}
		if got != want {
			t.Errorf("%q gives %q; want %q", dsn, got, want)
		}
	}
}
