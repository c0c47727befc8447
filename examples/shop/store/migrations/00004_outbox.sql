-- +goose Up
CREATE TABLE outbox (
    tenant_id char(36)    NOT NULL,
    order_id  bigint      NOT NULL,
    topic     varchar(20) NOT NULL,
    PRIMARY KEY (tenant_id, order_id, topic)
);

-- +goose Down
DROP TABLE outbox;
