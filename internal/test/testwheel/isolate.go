package testwheel

import (
	"os"
	"testing"
)

// Environment keeps layerpatch from this machine's pip settings and from the
// public index: unless a test names an index, its index is the given one.
func Environment(index string) map[string]string {
	return map[string]string{
		"PIP_CONFIG_FILE": os.DevNull, "NETRC": os.DevNull, "PIP_INDEX_URL": index,
		"PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": "", "PIP_NO_INDEX": "", "PIP_TRUSTED_HOST": "", "PIP_CERT": "", "REQUESTS_CA_BUNDLE": "",
	}
}

// Isolate sets [Environment] for one test, with an empty directory as the index.
func Isolate(tb testing.TB) {
	tb.Helper()
	for name, value := range Environment(tb.TempDir()) {
		tb.Setenv(name, value)
	}
}
