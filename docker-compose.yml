# Long-lived servers for development; docs/development.md has the variables
# that point the tests at them. Root has no password, so the ports are
# published on loopback only.
name: gormshard

x-mysql: &mysql
  image: mysql:8.4
  environment:
    MYSQL_ALLOW_EMPTY_PASSWORD: "1"
  healthcheck:
    # Over TCP, which the image's set-up phase does not listen on.
    test: [CMD, mysql, --host=127.0.0.1, --user=root, --execute=SELECT 1]
    interval: 2s
    retries: 60

services:
  mysql:
    <<: *mysql
    command: --server-id=1 --log-bin=binlog --binlog-format=ROW --max-connections=1000 --table-open-cache=8192
    ports: ["127.0.0.1:13306:3306"]

  mysql2:
    <<: *mysql
    command: --server-id=2 --log-bin=binlog --binlog-format=ROW --max-connections=1000 --table-open-cache=8192
    ports: ["127.0.0.1:13307:3306"]

  mariadb:
    image: mariadb:10.11
    command: --server-id=3 --log-bin=binlog --binlog-format=ROW --max-connections=1000 --table-open-cache=8192 --character-set-server=utf8mb4
    environment:
      MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: "1"
    ports: ["127.0.0.1:13308:3306"]
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    ports: ["127.0.0.1:16379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30
