-- +goose Up
UPDATE orders SET channel = 'post' WHERE placed_at < '2020-01-01';

-- +goose Down
UPDATE orders SET channel = 'web' WHERE channel = 'post';
