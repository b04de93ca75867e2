package pyspec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

// agree checks 50 questions for each of rapid's cases against testdata/oracle.py.
func agree(t *testing.T, draw func(*rapid.T) (question []string, ours string)) {
	t.Helper()
	ask := testtool.Oracle(t, "testdata/oracle.py")
	testtool.Property(t, func(t *rapid.T) {
		for range 50 {
			question, ours := draw(t)
			var theirs *string
			if err := ask(question, &theirs); err != nil {
				t.Fatal(err)
			}
			if theirs != nil && *theirs != ours {
				t.Fatalf("%q: we say %q, packaging says %q", question, ours, *theirs)
			}
		}
	})
}

// joined draws one text from each list, whose items have "|" between them.
func joined(t *rapid.T, lists ...string) (text string) {
	for _, list := range lists {
		text += rapid.SampledFrom(strings.Split(list, "|")).Draw(t, "")
	}
	return text
}

func drawVersion(t *rapid.T) string {
	return joined(t, "||||v|1!", "1|1.0|1.0.0|1.1|1.01|2|2.0.1", "|||a0|.RC1|-beta|c1|a", "|||.post0|-1|_rev2|.", "|||.dev0|dev1", "|||+cu128|+1|+01.a|+a-1|+10")
}

func TestVersionsSortAsInPackaging(t *testing.T) {
	agree(t, func(t *rapid.T) ([]string, string) {
		question := []string{"compare", drawVersion(t), drawVersion(t)}
		a, errA := ParseVersion(question[1])
		b, errB := ParseVersion(question[2])
		if errA != nil || errB != nil {
			return question, "invalid"
		}
		return question, fmt.Sprint(a, " ", a.Compare(b))
	})
}

func TestRangesHoldAsInPackaging(t *testing.T) {
	agree(t, func(t *rapid.T) ([]string, string) {
		question := []string{"contains", joined(t, "<|>|==|!=|~=|<=|>= ") + drawVersion(t) + joined(t, "||||.*"), drawVersion(t)}
		r, errR := ParseRange(question[1])
		v, errV := ParseVersion(question[2])
		if errR != nil || errV != nil {
			return question, "invalid"
		}
		return question, fmt.Sprint(r.Contains(v))
	})
}

func drawMarker(t *rapid.T, depth int) string {
	switch kind := rapid.IntRange(0, 3+min(depth, 1)*4).Draw(t, ""); kind {
	case 0:
		return joined(t, "python_version|python_full_version", "<|<= | == |!=|>=|>| ~= ", `"3.9"|'3.12'|"3.12.4"|"3.12.0"`)
	case 1:
		return joined(t, `"3.9"|'3.12'|"3.13.0"`, "<|>=|==| in ", "python_version|python_full_version")
	case 2:
		return joined(t, "sys_platform|os.name|platform_machine|nonsense", " == |!=| in | not  in ", `"linux"|'x86_64 aarch64'|"posix"|linux`)
	case 3:
		return joined(t, `extra == |extra!=`, `"dev-tools"|"Dev_Tools"|"cli"`)
	case 4:
		return "(" + drawMarker(t, depth-1) + joined(t, ")|)| )|")
	default:
		return drawMarker(t, depth-1) + joined(t, " and | or ") + drawMarker(t, depth-1)
	}
}

func TestMarkersHoldAsInPackaging(t *testing.T) {
	agree(t, func(t *rapid.T) ([]string, string) {
		python := joined(t, "3.9|3.12|3.13")
		env := Environment{
			"python_version": python, "python_full_version": python + joined(t, ".0|.4"), "os_name": "posix", "sys_platform": "linux",
			"platform_machine": joined(t, "x86_64|s390x"), "extra": joined(t, "|cli|dev-tools"),
		}
		values, _ := json.Marshal(env)
		question := []string{"holds", drawMarker(t, 3), string(values)}
		m, err := ParseMarker(question[1])
		if err != nil {
			return question, "invalid"
		}
		return question, fmt.Sprint(m.Holds(env, env["extra"]))
	})
}

func TestRequirementsReadAsInPackaging(t *testing.T) {
	agree(t, func(t *rapid.T) ([]string, string) {
		text := joined(t, "a|Zope.Interface| a_b |-a|a-", "||[]|[x]| [ B_c , a ]|[a b]",
			"||>=1| (>=1, <2)|==1.*,!=1.1|=1|(>1| @ https://h/a.whl|@file:///a;b.whl| 1.0", `||| ; os_name=="posix"|;extra=='a'|; `)
		r, err := ParseRequirement(text)
		if err != nil {
			return []string{"requirement", text}, "invalid"
		}
		specifiers := slices.Sorted(strings.FieldsFuncSeq(r.Range.String(), func(r rune) bool { return r == ',' }))
		return []string{"requirement", text}, fmt.Sprintf("%s [%s] %s %s %t", r.Name, strings.Join(r.Extras, ","), specifiers, r.URL, r.Marker.String() != "")
	})
}
