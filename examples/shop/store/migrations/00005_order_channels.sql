-- +goose Up
-- MySQL has no ADD COLUMN IF NOT EXISTS, so the file looks for itself.
SET @change = IF(
    (SELECT COUNT(*) FROM information_schema.columns
     WHERE table_schema = DATABASE() AND table_name = 'orders' AND column_name = 'channel') = 0,
    'ALTER TABLE orders ADD COLUMN channel varchar(10) NOT NULL DEFAULT ''web''',
    'DO 0');
PREPARE change_orders FROM @change;
EXECUTE change_orders;
DEALLOCATE PREPARE change_orders;

CREATE INDEX order_date ON orders (placed_at);

-- +goose Down
DROP INDEX order_date ON orders;
ALTER TABLE orders DROP COLUMN channel;
