package rewrite

import (
	"strings"
	"testing"
)

func TestRangeCountsBuildsAsTheirRelease(t *testing.T) {
	for _, c := range []struct{ text, in, out string }{
		{"", "1 latest", ""},
		{">= 2.8, <2.11", "2.8.0a0+5228986c39.nv25.5 2.8.0.dev20250101 v2.9 2.10.0+cu128 2.10.0-cuda12.8-runtime", "2.7.1 2.11.0rc1 latest 2f9c1ab"},
		{"2.10", "2.10.0 2.10.0+cpu", "2.1 2.10.1"},
		{"==2.10.*", "2.10 2.10.3", "2.1.0 2"},
		{"==2.0.*", "2 2.0.1", "2.1"},
		{"~=2.4.1", "2.4.9", "2.5.0"},
		{"<0.8.5.post1", "0.8.5 0.8.5+cpu", "0.8.5.post1 0.8.5.post2.dev3"},
	} {
		r, err := ParseRange(c.text)
		must(t, err)
		for want, versions := range map[bool]string{true: c.in, false: c.out} {
			for version := range strings.FieldsSeq(versions) {
				if r.Contains(version) != want {
					t.Errorf("%q contains %s: %v", r, version, !want)
				}
			}
		}
	}
	for _, text := range []string{"latest", ">=2.4 <3", "^2.4", "==2.8.0a0", ">=2.*", "~=2"} {
		if _, err := ParseRange(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}
