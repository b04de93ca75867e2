//go:build e2e

package e2e

import (
	"path"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestSyftReportsTheNewHashes(t *testing.T) {
	l := newLab(t)
	img := fixture.Torch210Sources()
	dst := l.ref("patched:sbom")
	l.report(t, "apply", l.push(t, img), dst).wantTorch(t, "applied", "applied")

	l.env = append(l.env, "SYFT_CHECK_FOR_APP_UPDATE=false", "SYFT_REGISTRY_INSECURE_USE_HTTP=true")
	sbom := decode[struct {
		Artifacts []struct {
			Name     string
			Metadata struct {
				Files []struct {
					Path   string
					Digest struct{ Value string }
				}
			}
		}
	}](t, l.tool(t, "syft", "scan", "registry:"+dst, "--output", "syft-json",
		"--override-default-catalogers", "python-installed-package-cataloger", "--select-catalogers", "-file").ok(t))
	reported := map[string]string{}
	for _, artifact := range sbom.Artifacts {
		if artifact.Name == "torch" {
			for _, f := range artifact.Metadata.Files {
				reported[f.Path] = f.Digest.Value
			}
		}
	}

	after := l.unpack(t, dst)
	for _, name := range []string{fixture.RegistrationFile, fixture.PickleFile} {
		if got, want := recordHash(t, reported[name]), after.files[path.Join(img.SitePackages, name)].content; got != want {
			t.Errorf("syft gives %s the hash %q, want %s", name, got, want)
		}
	}
}

func TestCosignSignsWhatApplyPrints(t *testing.T) {
	l := newLab(t)
	src := l.push(t, fixture.Tiny())
	patched := strings.TrimSpace(l.layerpatch(t, "apply", src, l.ref("patched:signed")).ok(t))

	key := scratch(t) + "/cosign"
	l.env = append(l.env, "COSIGN_PASSWORD=")
	l.tool(t, "cosign", "generate-key-pair", "--output-key-prefix", key).ok(t)
	verify := func(ref string) result {
		return l.tool(t, "cosign", "verify", "--key", key+".pub", "--insecure-ignore-tlog", "--new-bundle-format=false", ref)
	}
	if verify(patched).code == 0 {
		t.Fatal("cosign verified an image that nobody signed")
	}
	l.tool(t, "cosign", "sign", "--key", key+".key", "--yes",
		"--tlog-upload=false", "--use-signing-config=false", "--new-bundle-format=false", patched).ok(t)
	verify(l.ref("patched:signed")).ok(t)
}
