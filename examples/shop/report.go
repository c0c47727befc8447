package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// The accountants' report stands for any program without the plugin, in whatever language. It reads the tables by their own names.
const reportQuery = `SELECT CONCAT_WS(' ', t.name, COUNT(DISTINCT c.id), COUNT(DISTINCT o.id), SUM(l.quantity))
	FROM tenants t
	JOIN customers c ON c.tenant_id = t.id
	LEFT JOIN orders o ON o.customer_id = c.id
	LEFT JOIN order_lines l ON l.order_id = o.id
	GROUP BY t.name ORDER BY t.name`

// report returns a line for each tenant, with its customers, its orders and the items sold.
func report(ctx context.Context, dsn string) (lines []string, err error) {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(ctx, reportQuery)
	if err != nil {
		return nil, fmt.Errorf("the report: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var line string
		if err := rows.Scan(&line); err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, rows.Err()
}

func compareReports(ctx context.Context, shopDSN, twinDSN string) error {
	got, err := report(ctx, shopDSN)
	if err != nil {
		return err
	}
	want, err := report(ctx, twinDSN)
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("the report gives %q, and on the twin %q", got, want)
	}
	return err
}
