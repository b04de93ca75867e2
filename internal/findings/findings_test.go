package findings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

const (
	trivy = `{"SchemaVersion": 2, "Results": [
		{"Type": "debian", "Vulnerabilities": [{"VulnerabilityID": "CVE-0", "PkgName": "libc6"}]},
		{"Type": "python-pkg", "Vulnerabilities": [
			{"VulnerabilityID": "CVE-2", "PkgName": "urllib3", "InstalledVersion": "1.26.5", "FixedVersion": "2.2.2, 1.25.9, 1.26.19",
			 "PkgPath": "lib/site-packages/urllib3-1.26.5.dist-info/METADATA"},
			{"VulnerabilityID": "CVE-1", "PkgName": "PyYAML", "InstalledVersion": "5.3", "PkgPath": "lib/site-packages/PyYAML-5.3.egg-info"}]}]}`
	grype = `{"matches": [
		{"vulnerability": {"id": "CVE-0"}, "artifact": {"name": "libc6", "type": "deb"}},
		{"vulnerability": {"id": "CVE-2", "fix": {"versions": ["1.26.19", "2.2.2", "5f3c0ab"]}}, "artifact": {"name": "urllib3", "version": "1.26.5",
		 "type": "python", "locations": [{"path": "/lib/site-packages/urllib3-1.26.5.dist-info/METADATA"}]}},
		{"vulnerability": {"id": "CVE-1", "fix": {"versions": []}}, "artifact": {"name": "pyyaml", "version": "5.3",
		 "type": "python", "locations": [{"path": "/lib/site-packages/PyYAML-5.3.egg-info/PKG-INFO"}]}}]}`
)

func TestBothScannersReadAlike(t *testing.T) {
	const want = "[{CVE-1 pyyaml 5.3 lib/site-packages []} {CVE-2 urllib3 1.26.5 lib/site-packages [1.26.19 2.2.2]}]"
	for text, want := range map[string]string{trivy: want, strings.Replace(trivy, "python-pkg", "pip", 1): want, grype: want, `{"matches": []}`: "[]", `{"SchemaVersion": 2}`: "[]"} {
		if got, err := parse([]byte(text)); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%v: %v", got, err)
		}
	}
	for _, text := range []string{`{"bomFormat": "CycloneDX"}`, "[]", trivy[:100]} {
		if _, err := parse([]byte(text)); err == nil {
			t.Errorf("%s passes for a report", text)
		}
	}
}

func TestAFixHoldsOnItsOwnBranch(t *testing.T) {
	f := newFinding("", "django", "4.2.1", "", []string{"4.2.16", "5.0.9", "5.1.1"})
	for want, versions := range map[bool]string{true: "4.2.16 4.2.20 5.0.9 5.0.10 5.1.1 6", false: "4.2.15 5.0 5.0.8 5.1 5.1.1rc1"} {
		for text := range strings.FieldsSeq(versions) {
			if v, _ := pyspec.ParseVersion(text); f.FixedIn(v) != want {
				t.Errorf("fixed in %s: want %t", v, want)
			}
		}
	}
}

func FuzzEveryFixFixes(f *testing.F) {
	f.Add(trivy)
	f.Add(grype)
	f.Fuzz(func(t *testing.T, text string) {
		found, _ := parse([]byte(text))
		for _, f := range found {
			if f.FixedIn(f.Version) || len(f.Fixes) > 0 && !f.FixedIn(f.Fixes[0]) {
				t.Fatal(f)
			}
		}
	})
}
