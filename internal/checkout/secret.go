package checkout

import (
	"path"
	"regexp"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"
)

var (
	secretName = regexp.MustCompile(`(?i)^(\.env(rc|\..*)?|\.(netrc|pypirc|npmrc|pgpass|htpasswd|git-credentials)|id_(rsa|dsa|ecdsa|ed25519)|kubeconfig|` +
		`(.*[-_.])?(credentials?|secrets?|service[-_]?account|api[-_]?keys?|token)(\.(json|ya?ml|toml|ini|cfg|txt))?)$`)
	// secretText matches a private key, also inside a JSON or Python string, but not code that merely names its header.
	secretText = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn]|[\w-]+: .*\n)*[A-Za-z0-9+/]{16}`)
)

// isSecretName reports whether a file has a name that credentials are kept under, such as .env.
func isSecretName(name string) bool {
	return !isPython(name) && (repofile.HasExt(name, ".env", ".key", ".p12", ".pfx", ".jks", ".keystore") || secretName.MatchString(path.Base(name)))
}

func isSecretText(content []byte) bool {
	return strings.Contains(string(content), "PRIVATE KEY") && secretText.Match(content)
}
