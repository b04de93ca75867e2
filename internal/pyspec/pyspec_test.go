package pyspec

import (
	"strings"
	"testing"
)

func TestRangesAtTheirEdges(t *testing.T) {
	for _, c := range []struct{ specifiers, in, out string }{
		{"==2.10.0", "2.10 2.10.0+cu128", "2.10.0a0 2.10.0.post1"},
		{"==2.10.0+cpu", "2.10.0+cpu", "2.10.0 2.10.0+cu128"},
		{"===1.0", "1.0", "1.0.0"},
		{"<2.8", "2.7.9rc1", "2.8.0a0+nv25.5 2.8.dev0"},
		{"<2.8.post1", "2.8a0 2.8", "2.8.post1.dev0"},
		{">2.8", "2.8.1.post1", "2.8.post1 2.8+cpu"},
		{">2.8a1", "2.8.post1 2.8+cpu", "2.8a1.post1"},
		{"~=1.4.2,!=1.4.5.*", "1.4.2 1.4.9", "1.5 1.4.5rc1 1!1.4.2"},
	} {
		r, err := ParseRange(c.specifiers)
		if err != nil {
			t.Fatal(err)
		}
		for want, versions := range map[bool]string{true: c.in, false: c.out} {
			for text := range strings.FieldsSeq(versions) {
				if v, err := ParseVersion(text); err != nil || r.Contains(v) != want {
					t.Errorf("%s contains %s: want %t (%v)", r, text, want, err)
				}
			}
		}
	}
}

func TestMarkersOfLockFilesTestSets(t *testing.T) {
	m, err := ParseMarker(`"Dev" in dependency_groups and "cli" not in extras`)
	if err != nil || !m.Holds(Environment{"dependency_groups": "default dev"}, "") || m.Holds(Environment{"dependency_groups": "develop"}, "") {
		t.Errorf("%v: %v", m, err)
	}
}

func TestErrorsRepeatNoURL(t *testing.T) {
	for _, text := range []string{"https://me:secret@host/a.whl", "a @ https://me:secret@host/a.whl; os_name=='posix' x", "a @ https://me:secret@host/a b"} {
		if _, err := ParseRequirement(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzRequirementSurvivesItsOwnSpelling(f *testing.F) {
	f.Add(`A.b[c,D] (>=1!2.0rc1.post2.dev3,!=2.*,==1+a.01); (os_name=='a' or "3" < python_version) and extra not in "x"`)
	f.Add("a;" + strings.Repeat("(", 100))
	f.Fuzz(func(t *testing.T, text string) {
		spell := func(r Requirement) string { return strings.TrimSuffix(r.String()+";"+r.Marker.String(), ";") }
		r, err := ParseRequirement(text)
		if err != nil {
			return
		}
		again, err := ParseRequirement(spell(r))
		if env := (Environment{"python_version": "3.12"}); err != nil || spell(again) != spell(r) || again.Marker.Holds(env, "") != r.Marker.Holds(env, "") {
			t.Fatalf("%q became %q, then %q: %v", text, spell(r), spell(again), err)
		}
	})
}
