package devserver

import (
	"strings"
	"testing"
)

func TestObtainReadsTheEnvironment(t *testing.T) {
	tests := []struct {
		kind        Kind
		value, want string
	}{
		{MySQL, "u:p@tcp(127.0.0.1:3307)/", "u:p@tcp(127.0.0.1:3307)/?parseTime=true"},
		{MySQL, " u:p@tcp(127.0.0.1:3307)/other?timeout=1s\n", "u:p@tcp(127.0.0.1:3307)/?parseTime=true&timeout=1s"},
		{MySQL, "u@tcp(127.0.0.1)", "u@tcp(127.0.0.1:3306)/?parseTime=true"},
		{MySQL, "u@unix(/tmp/s.sock)/", "u@unix(/tmp/s.sock)/?parseTime=true"},
		{MySQL, "mysql://u:p%40%2F@127.0.0.1/other", "u:p@/@tcp(127.0.0.1:3306)/?parseTime=true"},
		{MariaDB, "mariadb://u@[::1]:3307?timeout=1s", "u@tcp([::1]:3307)/?parseTime=true&timeout=1s"},
		{Redis, " 127.0.0.1:6380 ", "127.0.0.1:6380"},
		{Redis, "redis://localhost/0", "localhost:6379"},
	}
	for _, test := range tests {
		t.Setenv(test.kind.Variable(), test.value)
		server, err := Obtain(t.Context(), test.kind, nil)
		if err != nil {
			t.Errorf("%q: %v", test.value, err)
			continue
		}
		if got, want := server.Environ(), test.kind.Variable()+"="+test.want; got != want {
			t.Errorf("%q: got %s, want %s", test.value, got, want)
		}
		if server.Kill() == nil || server.Stop() != nil {
			t.Errorf("%q: want Kill refused and Stop harmless", test.value)
		}
	}
}

func TestBadEnvironmentIsNamedWithoutItsPassword(t *testing.T) {
	for kind, values := range map[Kind][]string{
		MySQL: {
			"u:secret", "u:secret@127.0.0.1/db", "u:secret@tcp(127.0.0.1/db", "u:secret/x",
			"mysql://u:secret@", "mysql://u:secret%zz@127.0.0.1", "mysql://u:12/secret@127.0.0.1",
			"postgres://u:secret@127.0.0.1/db",
		},
		Redis: {"redis://:secret@127.0.0.1", "127.0.0.1:secret", "http://127.0.0.1"},
	} {
		for _, value := range values {
			t.Setenv(kind.Variable(), value)
			_, err := Obtain(t.Context(), kind, nil)
			if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), kind.Variable()) {
				t.Errorf("%q: got %v", value, err)
			}
		}
	}
}
