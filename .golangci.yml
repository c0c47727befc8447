version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
    nolintlint:
      require-explanation: true
      require-specific: true
    # These rules keep the public packages apart. A trailing $ names one package.
    # internal/dev/importcheck tests the layers of shard/internal, and indirect imports.
    depguard:
      rules:
        idsource:
          files: ["**/idsource/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/gormshard/gormshard/internal/idhook
            - github.com/gormshard/gormshard/idsource/internal/request
        sources:
          files: ["**/idsource/**", "!**/integration/**", "!$test"]
          deny:
            - { pkg: gorm.io, desc: ID sources work without GORM }
            - { pkg: github.com/gormshard/gormshard/shard, desc: ID sources work without the plugin }
        plugin-internals:
          files: ["**/shard/internal/**", "!$test"]
          deny:
            - { pkg: github.com/gormshard/gormshard/shard$, desc: shard imports its internals }
        plugin-links:
          files: ["**/shard/*.go", "**/shard/internal/**", "**/repo/*.go", "!**/integration/**", "!$test"]
          deny:
            - { pkg: github.com/redis, desc: users of shard must not link Redis }
            - { pkg: github.com/gormshard/gormshard/idsource/redisid, desc: users of shard must not link Redis }
            - { pkg: github.com/go-mysql-org, desc: users of shard must not link the binlog reader }
            - { pkg: github.com/gormshard/gormshard/shard/split, desc: users of shard must not link the binlog reader }
            - { pkg: github.com/google/wire, desc: users of shard must not link Wire }
            - { pkg: github.com/gormshard/gormshard/shard/shardwire, desc: users of shard must not link Wire }
        below-repo:
          files: ["**/shard/**", "**/idsource/**", "!**/integration/**", "!$test"]
          deny:
            - { pkg: github.com/gormshard/gormshard/repo, desc: repo is the top layer }
            - { pkg: github.com/gormshard/gormshard/internal/dev/devserver, desc: it is for tests and examples }
            - { pkg: github.com/gormshard/gormshard/internal/dev/testdb, desc: it is for tests }
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
