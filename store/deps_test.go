package store_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func TestOnlyCloudauthLinksTheCloudSDKs(t *testing.T) {
	t.Parallel()
	for pkg, want := range map[string]bool{"../examples/store": false, "./cloudauth": true} {
		deps := string(must(exec.CommandContext(t.Context(), testtool.Need(t, "go"), "list", "-deps", pkg).Output()))
		for _, sdk := range []string{"github.com/aws/", "github.com/Azure/", "cloud.google.com/", "golang.org/x/oauth2"} {
			if strings.Contains(deps, sdk) != want {
				t.Errorf("%s links %s: %t", pkg, sdk, !want)
			}
		}
	}
}
