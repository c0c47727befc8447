-- +goose Up
CREATE TABLE tenants (
    id   char(36)    NOT NULL PRIMARY KEY,
    name varchar(80) NOT NULL
);

CREATE TABLE countries (
    code char(2)     NOT NULL PRIMARY KEY,
    name varchar(80) NOT NULL
);

CREATE TABLE products (
    id    bigint      NOT NULL AUTO_INCREMENT PRIMARY KEY,
    name  varchar(80) NOT NULL,
    cents int         NOT NULL
);

INSERT INTO countries VALUES ('CI', 'Côte d''Ivoire'), ('NZ', 'New Zealand');
INSERT INTO products VALUES (1, 'Tea', 450), (2, 'Teapot', 2900), (3, 'Cup; blue', 800);

-- +goose Down
DROP TABLE products, countries, tenants;
