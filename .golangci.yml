version: "2"

run:
  build-tags: [conformance]
  relative-path-mode: cfg

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - makezero
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(store|embedded|dynamo)\.(Store|Lanes|Logs)\.(Append|Claim|Swap|Get|Holds|NextDue|Wait|Scan|Count|Drop|Retain|KeepCounters|ReadLog|NextOffset|CountLog|RemoveFromLog)$
          pkg: ^github\.com/kurir-mq/kurir/pkg/store
          msg: only lane, agenda and history call the store's lanes and logs
    gosec:
      excludes:
        - G101 # takes any constant named like a token or a secret for one
        - G104 # errcheck reports unchecked errors
        - G115 # flags every integer conversion, bounded or not
        - G304 # operators choose the paths that kurir opens
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point one way: doors -> broker, push -> agenda -> lane -> store -> model.
    depguard:
      rules:
        model:
          files: ["**/pkg/model/**", "!$test"]
          deny:
            - { pkg: github.com/kurir-mq/kurir, desc: model imports nothing of ours }
            - { pkg: github.com/aws, desc: model knows no cloud }
            - { pkg: net/http, desc: model knows no protocol }
            - { pkg: encoding/xml, desc: model knows no protocol }
        concrete-stores:
          files:
            - "**/cmd/**"
            - "**/functions/**"
            - "**/pkg/**"
            - "!**/pkg/app/**"
            - "!**/pkg/store/embedded/**"
            - "!**/pkg/store/dynamo/**"
            - "!**/pkg/**/*test/**" # fixtures, such as storetest
            - "!$test"
          deny:
            - { pkg: github.com/kurir-mq/kurir/pkg/store/embedded, desc: only pkg/app names a concrete store }
            - { pkg: github.com/kurir-mq/kurir/pkg/store/dynamo, desc: only pkg/app names a concrete store }
        store:
          files: ["**/pkg/store/**", "**/pkg/filter/**", "!$test"]
          deny:
            - { pkg: github.com/kurir-mq/kurir/pkg/lane, desc: lane is a layer above }
        below-use-cases:
          files: ["**/pkg/store/**", "**/pkg/filter/**", "**/pkg/lane/**", "**/pkg/agenda/**", "!$test"]
          deny:
            - { pkg: github.com/kurir-mq/kurir/pkg/broker, desc: broker is a layer above }
            - { pkg: github.com/kurir-mq/kurir/pkg/push, desc: push is a layer above }
        core:
          files:
            - "**/pkg/agenda/**"
            - "**/pkg/auth/**"
            - "**/pkg/broker/**"
            - "!**/brokertest/**"
            - "**/pkg/event/**"
            - "**/pkg/filter/**"
            - "**/pkg/lane/**"
            - "**/pkg/metric/**"
            - "**/pkg/push/**"
            - "**/pkg/store/**"
            - "!$test"
          deny:
            - { pkg: github.com/kurir-mq/kurir/pkg/api, desc: the core knows no door }
            - { pkg: github.com/kurir-mq/kurir/pkg/app, desc: the core knows no wiring }
            - { pkg: github.com/kurir-mq/kurir/pkg/cli$, desc: the core knows no command }
        topology:
          files: ["**/pkg/cli/topology/**", "**/pkg/api/translate/*.go", "**/pkg/api/setting/**", "!$test"]
          deny:
            - { pkg: github.com/kurir-mq/kurir/pkg/api$, desc: topology files are checked without a server }
            - { pkg: github.com/kurir-mq/kurir/pkg/broker, desc: topology files are checked without a server }
            - { pkg: github.com/kurir-mq/kurir/pkg/push$, desc: topology files are checked without the push engine }
        lambda:
          files: ["**/functions/**", "**/pkg/app/serverless/**", "!$test"]
          deny:
            - { pkg: github.com/cockroachdb/pebble, desc: the functions do not link Pebble }
            - { pkg: github.com/kurir-mq/kurir/pkg/store/embedded, desc: the functions do not link Pebble }
            - { pkg: google.golang.org/grpc, desc: the functions do not link gRPC }
            - { pkg: github.com/kurir-mq/kurir/pkg/api/rocketmq, desc: the functions do not link gRPC }
            - { pkg: github.com/alecthomas/kong, desc: the functions do not link the CLI }
            - { pkg: github.com/kurir-mq/kurir/pkg/cli$, desc: the functions do not link the CLI }

  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing, where nothing can be done
    paths:
      - node_modules
    rules:
      # Tests hold dummy secrets, seed their randomness, start tools and call
      # their own loopback servers.
      - path: (_test\.go$|^test/|^pkg/.*test/)
        linters: [gosec, noctx]
      - path: (_test\.go$|^test/|^pkg/(lane|agenda|history|store)/)
        linters: [forbidigo]
