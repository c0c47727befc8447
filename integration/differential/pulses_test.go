package differential_test

import (
	"errors"
	"fmt"

	"gorm.io/gorm"
)

// In New York, 05:45 and 06:45 UTC of that day are both 01:45.
var pulses = &table{name: "pulses", model: &Pulse{}, key: "sensor", rows: 20, columns: []column{
	{"sensor", integer, false, "", upTo(1, 6)},
	{"beat", moment, false, "", func(g *gen) any { return fmt.Sprintf("2024-11-03 %02d:%02d:00", 4+g.n(4), 15*g.n(4)) }},
	{"strength", integer, false, "", upTo(0, 9)},
}}

// pulse makes a step on a table whose primary key holds an instant.
func (g *gen) pulse() step {
	first := fmt.Sprintf(" ORDER BY beat%s, sensor LIMIT %d", pick(g, "", " DESC"), 1+g.n(5))
	return weighted(g,
		option[step]{2, func() step { return inUTC(g.fill(pulses, 8)) }},
		option[step]{1, func() step { return g.exec("DELETE FROM pulses" + first) }},
		option[step]{1, func() step { return g.exec("UPDATE pulses SET strength = strength + 1" + first) }},
		option[step]{1, func() step { return g.rows("SELECT * FROM pulses"+first, ordered) }})
}

// inUTC runs a step after a SET, which is the only way that both servers have to name each instant.
func inUTC(s step) step {
	run := s.run
	s.text = "in UTC: " + s.text
	s.run = func(db *gorm.DB, o *outcome) error {
		return db.Connection(func(conn *gorm.DB) error {
			conn = conn.Session(&gorm.Session{})
			var zone string
			if err := conn.Raw("SELECT @@time_zone").Scan(&zone).Error; err != nil {
				return err
			}
			if err := conn.Exec("/*!40103 SET time_zone = '+00:00' */").Error; err != nil {
				return err
			}
			return errors.Join(run(conn, o), conn.Exec("SET time_zone = ?", zone).Error)
		})
	}
	return s
}
