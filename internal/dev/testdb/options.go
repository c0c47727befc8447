package testdb

import "math/rand/v2"

// settings lists, for each thing that programs set differently, the DSN options to draw from.
var settings = [][]string{
	{"", "&interpolateParams=true"},
	{"", "&parseTime=false", "&loc=America%2FNew_York", "&loc=Asia%2FTokyo&timeTruncate=1s"},
	{"&tinyInt1IsBool=false", "&tinyInt1IsBool=true"},
	{"", "&charset=utf8", "&charset=latin1", "&collation=utf8mb4_bin"},
	{"", NewYork, NewYork, "&time_zone=%27%2B05%3A45%27"},
	{"", "", "&sql_mode=%27%27", "&sql_mode=%27TRADITIONAL%27", "&sql_mode=%27ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES,ALLOW_INVALID_DATES%27"},
}

// DrawOptions returns DSN options for the driver, the connection's character
// set, the time zone and sql_mode. They may need LoadNewYork.
func DrawOptions(random *rand.Rand) (options string) {
	for _, choices := range settings {
		options += choices[random.IntN(len(choices))]
	}
	return options
}
