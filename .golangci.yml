version: "2"

run:
  timeout: 10m

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/grantd/grantd]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forcetypeassert
    - gochecknoinits
    - gocognit
    - gocritic
    - godox
    - gosec
    - intrange
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nilnil
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    depguard:
      rules:
        only-cmd-names-a-driver-or-source:
          files: ["$all", "!$test", "!**/cmd/**", "!**/drivers/postgres/**", "!**/drivers/mysql/**", "!**/drivers/etcd/**", "!**/internal/bench/**"]
          deny:
            - {pkg: github.com/grantd/grantd/drivers/postgres, desc: "use the contract in package drivers"}
            - {pkg: github.com/grantd/grantd/drivers/mysql, desc: "use the contract in package drivers"}
            - {pkg: github.com/grantd/grantd/drivers/etcd, desc: "use the contract in package drivers"}
            - {pkg: github.com/grantd/grantd/source/git, desc: "use the contract in package source"}
            - {pkg: github.com/grantd/grantd/source/oci, desc: "use the contract in package source"}
            - {pkg: github.com/grantd/grantd/source/dir, desc: "use the contract in package source"}
        drivers-know-only-their-store:
          files: ["**/drivers/**", "!**/drivers/drivertest/**", "!$test"]
          deny:
            - {pkg: github.com/grantd/grantd/source, desc: "a driver knows nothing of sources"}
            - {pkg: github.com/grantd/grantd/policies, desc: "a driver knows nothing of policies"}
            - {pkg: github.com/grantd/grantd/sync, desc: "the engine calls a driver, never the reverse"}
            - {pkg: github.com/grantd/grantd/state, desc: "a driver knows nothing of the journal"}
            - {pkg: github.com/grantd/grantd/drivers/postgres$, desc: "drivers know nothing of each other"}
            - {pkg: github.com/grantd/grantd/drivers/mysql$, desc: "drivers know nothing of each other"}
            - {pkg: github.com/grantd/grantd/drivers/etcd$, desc: "drivers know nothing of each other"}
        sources-come-first:
          files: ["**/source/**", "!$test"]
          deny:
            - {pkg: github.com/grantd/grantd/policies, desc: "data flows from source to policies"}
            - {pkg: github.com/grantd/grantd/sync, desc: "data flows from source to the engine"}
            - {pkg: github.com/grantd/grantd/drivers, desc: "a source knows nothing of stores"}
            - {pkg: github.com/grantd/grantd/state, desc: "a source knows nothing of the journal"}
        plan-and-policies-are-pure:
          files: ["**/sync/plan/**", "**/policies/**", "!$test"]
          deny:
            - {pkg: os, desc: "this package does no I/O"}
            - {pkg: net$, desc: "this package does no I/O"}
            - {pkg: net/http, desc: "this package does no I/O"}
            - {pkg: database/sql, desc: "this package does no I/O"}
            - {pkg: log, desc: "this package does no I/O"}
            - {pkg: github.com/grantd/grantd/state, desc: "this package does no I/O"}
            - {pkg: github.com/grantd/grantd/sync/apply, desc: "data flows from plan to apply"}
            - {pkg: github.com/grantd/grantd/sync/loop, desc: "data flows from plan to apply"}
        the-loop-drives-apply:
          files: ["**/sync/apply/**", "**/sync/admit/**", "**/state/**", "!$test"]
          deny:
            - {pkg: github.com/grantd/grantd/sync/loop, desc: "the loop calls this package, never the reverse"}
        test-code-stays-out-of-the-daemon:
          files: ["$all", "!$test", "!**/internal/testenv/**", "!**/*test/*.go", "!**/internal/bench/**", "!**/e2e/**", "!**/cmd/grantd-demo/**"]
          deny:
            - {pkg: testing, desc: "for tests only"}
            - {pkg: github.com/grantd/grantd/internal/testenv, desc: "for tests and the benchmark only"}
            - {pkg: go.etcd.io/etcd/server, desc: "the server would add 23 MB to the daemon"}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    gosec:
      excludes:
        - G104 # errcheck has unchecked errors
        - G115 # flags every narrowing conversion, bounded or not
        - G304 # reading the files that the config names is the job
        - G703 # likewise
    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests run programs, build SQL and write files with names that they chose themselves.
      - path: (_test\.go$|^internal/testenv/|^internal/bench/|test/[^/]+\.go$)
        linters: [gosec]
