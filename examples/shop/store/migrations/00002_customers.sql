-- +goose Up
CREATE TABLE customers (
    id        bigint       NOT NULL AUTO_INCREMENT PRIMARY KEY,
    tenant_id char(36)     NOT NULL,
    email     varchar(120) NOT NULL,
    UNIQUE KEY tenant_customer (tenant_id, id),
    UNIQUE KEY tenant_email (tenant_id, email),
    CONSTRAINT customers_tenant FOREIGN KEY (tenant_id) REFERENCES tenants (id)
);

CREATE TABLE addresses (
    id           bigint       NOT NULL AUTO_INCREMENT PRIMARY KEY,
    tenant_id    char(36)     NOT NULL,
    customer_id  bigint       NOT NULL,
    street       varchar(120) NOT NULL,
    country_code char(2)      NOT NULL,
    FOREIGN KEY (tenant_id, customer_id) REFERENCES customers (tenant_id, id) ON DELETE CASCADE,
    FOREIGN KEY (country_code) REFERENCES countries (code)
);

-- +goose Down
DROP TABLE addresses, customers;
