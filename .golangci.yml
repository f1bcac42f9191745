version: "2"

run:
  tests: true
  build-tags: [e2e, install, upgrade]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - gosec
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: gopkg.in/go-jose, desc: use github.com/go-jose/go-jose/v4}
            - {pkg: github.com/golang-jwt, desc: use github.com/go-jose/go-jose/v4}
        kubernetes:
          files: ["!**/examples/kube-apiserver/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: only the example module can depend on it}
        tests-only:
          files: ["!$test", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/issuerdiscovery/issuer-discovery/test, desc: it is for tests}
        main:
          files: ["**/cmd/issuer-discovery/*.go"]
          allow:
            - $gostd
            - github.com/issuerdiscovery/issuer-discovery/internal/cli$
        # The layers of docs/architecture.md, from the top. Each rule names some packages, and with "!" the only ones that may import them.
        flags:
          files:
            - "!**/cmd/issuer-discovery/*.go"
            - "!**/internal/cli/**"
            - "!${base-path}/examples/**"
            - "!${base-path}/test/**"
            - "!$test"
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/cli
            - pkg: github.com/spf13/cobra
            - pkg: github.com/spf13/pflag
        commands:
          files:
            - "!**/internal/cli/**"
            - "!**/internal/app/**"
            - "!**/internal/rotation/**"
            - "!${base-path}/test/**"
            - "!$test"
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/app
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/doctor
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/rotation
        outlets:
          files:
            - "!**/internal/cli/**"
            - "!**/internal/app/**"
            - "!**/internal/publish/**"
            - "!${base-path}/test/**"
            - "!$test"
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/publish
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/review
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/server
        providers:
          files:
            - "!**/internal/app/**"
            - "!${base-path}/test/**"
            - "!$test"
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/provider
        fleet:
          files:
            - "!**/internal/app/**"
            - "!**/internal/publish/**"
            - "!**/internal/review/**"
            - "!**/internal/fleet/*.go"
            - "!${base-path}/test/**"
            - "!$test"
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/fleet
        data:
          files:
            - "!**/internal/cli/**"
            - "!**/internal/app/**"
            - "!**/internal/rotation/**"
            - "!**/internal/provider/**"
            - "!**/internal/fleet/**"
            - "!**/internal/server/**"
            - "!**/internal/review/**"
            - "!**/internal/publish/**"
            - "!**/internal/config/**"
            - "!**/internal/state/**"
            - "!**/internal/status/**"
            - "!${base-path}/test/**"
            - "!$test"
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/config
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/state
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/status
        cloud-sdks:
          files: ["!**/internal/publish/destination/*.go", "!${base-path}/test/**", "!$test"]
          deny:
            - pkg: github.com/Azure
            - pkg: github.com/aws
            - pkg: golang.org/x/oauth2/google
        helpers:
          files: ["**/internal/address/**", "**/internal/files/**", "**/internal/keys/**", "**/internal/output/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/issuerdiscovery/issuer-discovery/internal/
            - pkg: github.com/issuerdiscovery/issuer-discovery/pkg/
          allow:
            - github.com/issuerdiscovery/issuer-discovery/internal/address/
            - github.com/issuerdiscovery/issuer-discovery/internal/files/
            - github.com/issuerdiscovery/issuer-discovery/internal/keys/
            - github.com/issuerdiscovery/issuer-discovery/internal/output/
        # These decide with no I/O and no lock.
        pure:
          files: ["**/internal/fleet/identity/*.go", "**/internal/fleet/ending/*.go", "!$test"]
          allow:
            - cmp
            - reflect
            - slices
            - time
            - github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl$
            - github.com/issuerdiscovery/issuer-discovery/internal/config$
            - github.com/issuerdiscovery/issuer-discovery/internal/state/record$
        # What a library package may import is what its users have to build. These are the helpers of pkg/jwks and pkg/discovery.
        light-helpers:
          files:
            - "**/internal/remote/fetch/*.go"
            - "**/internal/files/filewatch/*.go"
            - "**/internal/files/input/*.go"
            - "**/internal/files/pemfile/*.go"
            - "**/internal/address/issuerurl/*.go"
            - "**/internal/keys/*/*.go"
            - "**/internal/render/*.go"
            - "**/internal/output/requestmetrics/*.go"
            - "**/internal/address/route/*.go"
            - "**/internal/output/sanitize/*.go"
            - "!$test"
          deny:
            - {pkg: k8s.io, desc: pkg/jwks and pkg/discovery import nothing from k8s.io}
        jwks:
          files: ["**/pkg/jwks/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-jose/go-jose/v4
            - github.com/issuerdiscovery/issuer-discovery/internal/remote/fetch$
            - github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch$
            - github.com/issuerdiscovery/issuer-discovery/internal/files/input$
            - github.com/issuerdiscovery/issuer-discovery/internal/files/pemfile$
            - github.com/issuerdiscovery/issuer-discovery/internal/address/issuerurl$
            - github.com/issuerdiscovery/issuer-discovery/internal/keys/ledger$
            - github.com/issuerdiscovery/issuer-discovery/internal/keys/publickey$
            - github.com/issuerdiscovery/issuer-discovery/internal/output/sanitize$
        mirror:
          files: ["**/pkg/jwks/apiserver/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/issuerdiscovery/issuer-discovery/internal/
            - github.com/issuerdiscovery/issuer-discovery/pkg/jwks$
            - k8s.io/apimachinery/
            - k8s.io/client-go/
        discovery:
          files: ["**/pkg/discovery/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/prometheus/client_golang/prometheus
            - github.com/issuerdiscovery/issuer-discovery/internal/render$
            - github.com/issuerdiscovery/issuer-discovery/internal/output/requestmetrics$
            - github.com/issuerdiscovery/issuer-discovery/internal/address/route$
            - github.com/issuerdiscovery/issuer-discovery/pkg/jwks$
        mount:
          files: ["**/pkg/discovery/mount/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/issuerdiscovery/issuer-discovery/internal/
            - github.com/issuerdiscovery/issuer-discovery/pkg/discovery$
            - github.com/issuerdiscovery/issuer-discovery/pkg/jwks$
            - k8s.io/apiserver/
            - k8s.io/component-base/featuregate$
        rbac:
          files: ["**/pkg/rbac/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-jose/go-jose/v4
            - github.com/hashicorp/golang-lru/v2$
            - github.com/issuerdiscovery/issuer-discovery/internal/
            - github.com/issuerdiscovery/issuer-discovery/pkg/discovery$
            - github.com/issuerdiscovery/issuer-discovery/pkg/jwks$
            - golang.org/x/
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/apiserver/
            - k8s.io/client-go/
            - k8s.io/component-helpers/
            - k8s.io/utils/
        verify:
          files: ["**/pkg/verify/*.go", "**/internal/token/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-jose/go-jose/v4
            - github.com/hashicorp/golang-lru/v2$
            - github.com/issuerdiscovery/issuer-discovery/internal/
            - github.com/issuerdiscovery/issuer-discovery/pkg/jwks$
            - golang.org/x/
            - k8s.io/apimachinery/pkg/api/validate/content$
            - k8s.io/apiserver/pkg/authentication/authenticator$
            - k8s.io/apiserver/pkg/authentication/user$
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors.
        - G304 # Reading the files that an operator names is the job.
        - G703 # The same, found by taint analysis.
    lll:
      line-length: 140
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Tests run programs, make weak keys on purpose and use seeded randomness.
      - path: (_test\.go$|^test/)
        linters: [gosec]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/issuerdiscovery/issuer-discovery
