package patch_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
	"github.com/layerpatch/layerpatch/layer"
	"github.com/layerpatch/layerpatch/patch"
	"github.com/layerpatch/layerpatch/rewrite"
)

func TestAnEarlierImageNeverChangesAResult(t *testing.T) {
	base := slices.Concat(shop(), testimage.Torch(site))
	guard := "def register(known):\n    assert not known, 'Handler already registered'\n"
	tops := entries{
		file("etc/release", "1"), file("etc/release", "2"), file("app/main.py", two), file("app/other.py", one),
		file(site+"/torch/_guards.py", "# no such code\n"), file(site+"/torch/extra.py", guard), file(site+"/torch/__init__.py", guard),
		file(site+"/torch/__pycache__/_guards.cpython-311.pyc", "\x00"), file("pycache/"+site+"/torch/_guards.cpython-312.pyc", "\x00"),
		file(site+"/serve/config.py", two), file(site+"/serve/config.py", three), file(site+"/serve/config.py", one).With(0o600, 1, 1),
		file(site+"/serve/config.abi3.so", "\x00"), file(site+"/torch-2.10.0.dist-info/RECORD", ""), file("opt/venv/conda-meta/a.json", "{}"),
		file("src/torch/__init__.py", guard), file(site+"/a.pth", "/src"), file(site+"/a.pth", "/absent"), file("lib/site-packages/torch/__init__.py", ""),
		testimage.Whiteout(site + "/torch/_dynamo"), testimage.Opaque(site + "/serve"), testimage.Dir(site+"/torch").With(0o700, 2, 2),
		symlink("app/alias.py", "/"+site+"/torch/_guards.py"), file("app/__pycache__/alias.cpython-312.pyc", "\x00"), symlink(site+"/serve/config.py", "utils.py"),
	}
	sets := []*rewrite.Set{rewrite.Torch(), diffs(edits("serve/config.py"), edits("app/main.py"))}
	seasoned := must(patch.New(patch.Options{Sets: sets, Scanner: layer.NewScanner(layer.Cache{Dir: t.TempDir()}, 0)}))
	testtool.Property(t, func(rt *rapid.T) {
		img := testimage.Image(base, rapid.SliceOfN(rapid.SampledFrom(tops), 0, 3).Draw(rt, "top"))
		_, got, gotErr := seasoned.Image(t.Context(), img)
		_, want, wantErr := patcher(sets...).Image(t.Context(), img)
		if !reflect.DeepEqual(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) { // a report has the new digest
			rt.Fatalf("got %+v, %v\nwant %+v, %v", got.Images[0], gotErr, want.Images[0], wantErr)
		}
	})
}

type countedAction struct {
	rewrite.Action
	calls int
}

func (a *countedAction) Apply(ctx context.Context, target rewrite.Target) (rewrite.Result, error) {
	a.calls++
	return a.Action.Apply(ctx, target)
}

func TestTagsThatDifferElsewhereShareAPlan(t *testing.T) {
	set := rewrite.Torch()
	counted := &countedAction{Action: set.Rules[0].Action}
	set.Rules[0].Action = counted
	p := patcher(set)
	for tag := range 5 {
		if _, _, err := p.Image(t.Context(), testimage.Image(testimage.Torch(site), entries{file("etc/release", fmt.Sprint(tag))})); err != nil {
			t.Fatal(err)
		}
	}
	if counted.calls != 2 { // the first plan is not kept
		t.Errorf("the rule ran %d times", counted.calls)
	}
}
