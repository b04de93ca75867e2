package patch_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/compare"
	"github.com/layerpatch/layerpatch/internal/plan"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
)

func TestAUnifiedDiffCarriesAPackageWithItsRecord(t *testing.T) {
	a := served()
	b := buildOn(a, testimage.Distribution(site, "fresh", "1.0", map[string]string{"fresh/__init__.py": "x = 1\n"})...)
	sideA, sideB := plan.Subject{FS: files(t, a).(*layer.FS), Top: "."}, plan.Subject{FS: files(t, b).(*layer.FS), Top: "."}
	var text strings.Builder
	must(0, must(compare.Subjects(t.Context(), sideA, sideB, false)).Unified(&text))
	carried := must(run(t, patch.Options{}, a, diffRule("carried", text.String())))
	if !reflect.DeepEqual(contents(t, carried), contents(t, b)) {
		t.Errorf("the result is not B; the diff is\n%s", &text)
	}
}
