package devserver

import "testing"

func TestServersAreToldApartByVersion(t *testing.T) {
	for version, want := range map[string]Kind{
		"/bin/mysqld  Ver 8.4.2 for Linux on x86_64 (conda-forge)":                     MySQL,
		"/usr/sbin/mysqld  Ver 10.11.19-MariaDB-0+deb12u1 for debian-linux-gnu":        MariaDB,
		"Redis server v=7.0.15 sha=00000000:0 malloc=jemalloc-5.3.0 bits=64 build=1a2": Redis,
		"mysqld  Ver 5.7.44 for Linux on x86_64":                                       "",
		"mariadbd  Ver 10.5.9-MariaDB for Linux":                                       "",
		"":                                                                             "",
	} {
		for _, kind := range []Kind{MySQL, MariaDB, Redis} {
			if got := isSupported(kind, version); got != (kind == want) {
				t.Errorf("isSupported(%s, %q) = %t", kind, version, got)
			}
		}
	}
}
