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
    # What a library package may import is what its users have to build.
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
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: github.com/issuerdiscovery/issuer-discovery/test, desc: it is for tests}
        main:
          files: ["**/cmd/issuer-discovery/*.go"]
          allow:
            - $gostd
            - github.com/issuerdiscovery/issuer-discovery/internal/cli$
        # The helpers that pkg/jwks and pkg/discovery bring with them.
        light-helpers:
          files:
            - "**/internal/remote/fetch/*.go"
            - "**/internal/files/filewatch/*.go"
            - "**/internal/files/input/*.go"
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
