-- +goose Up
CREATE TABLE orders (
    id          bigint               NOT NULL AUTO_INCREMENT PRIMARY KEY,
    tenant_id   char(36)             NOT NULL,
    customer_id bigint               NOT NULL,
    number      varchar(20)          NOT NULL COMMENT 'unique over all tenants',
    state       enum('open', 'paid') NOT NULL DEFAULT 'open',
    placed_at   datetime             NOT NULL,
    UNIQUE KEY tenant_order (tenant_id, id),
    UNIQUE KEY order_number (number),
    CONSTRAINT orders_customer FOREIGN KEY (tenant_id, customer_id) REFERENCES customers (tenant_id, id) ON DELETE CASCADE
);

CREATE TABLE order_lines (
    id         bigint   NOT NULL AUTO_INCREMENT PRIMARY KEY,
    tenant_id  char(36) NOT NULL,
    order_id   bigint   NOT NULL,
    product_id bigint   NOT NULL,
    quantity   int      NOT NULL,
    CONSTRAINT lines_quantity CHECK (quantity > 0),
    CONSTRAINT lines_order FOREIGN KEY (tenant_id, order_id) REFERENCES orders (tenant_id, id) ON DELETE CASCADE,
    CONSTRAINT lines_product FOREIGN KEY (product_id) REFERENCES products (id)
);

CREATE TABLE payments (
    id        bigint   NOT NULL AUTO_INCREMENT PRIMARY KEY,
    tenant_id char(36) NOT NULL,
    order_id  bigint   NOT NULL,
    cents     int      NOT NULL,
    CONSTRAINT payments_order FOREIGN KEY (tenant_id, order_id) REFERENCES orders (tenant_id, id) ON DELETE CASCADE
);

-- +goose Down
DROP TABLE payments, order_lines, orders;
