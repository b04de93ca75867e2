package imports

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

type files = map[string]string

const gone = "\x00gone"

// A patchCase patches the package p. Unless the case says otherwise, p has an empty __init__.py and m.py.
type patchCase struct {
	base, patch files
	want        string // a part of the one problem, or "" for none
	// unseen marks a case whose verdict a plain import of every module would not confirm.
	unseen bool
}

func m(text string) files { return files{"m.py": text} }

func with(name, text string) files { return files{name: text} }

var limits = with("limits.py", "TIMEOUT = 5\n")

const (
	wantsRetries = "from .limits import RETRIES\n"
	lacksRetries = "p/m.py:1 imports RETRIES from p.limits, which this version lacks"
	lacksLimits  = "imports the module p.limits, which this version lacks"
)

var cases = map[string]patchCase{
	"missing module":            {patch: m("X = 1\n" + wantsRetries), want: "p/m.py:2 " + lacksLimits},
	"missing absolute module":   {patch: m("import os, p.limits as l\n"), want: lacksLimits},
	"missing package":           {patch: m("from p.limits.x import *\n"), want: lacksLimits},
	"missing name":              {base: limits, patch: m(wantsRetries), want: lacksRetries},
	"second name in brackets":   {base: limits, patch: m("from p.limits import (  # x\r\n TIMEOUT as T,\r\n RETRIES,\r\n)\r\n"), want: lacksRetries},
	"two levels up":             {base: limits, patch: files{"s/__init__.py": "from ..limits import RETRIES\n"}, want: "RETRIES from p.limits"},
	"three levels up":           {base: limits, patch: files{"s/t/x.py": "from ...limits import RETRIES\n"}, want: "RETRIES from p.limits"},
	"package imports its own":   {patch: with("__init__.py", "from . import limits as limits\n"), want: "limits from p,"},
	"submodule of plain module": {base: limits, patch: m("import p.limits.x\n"), want: "the module p.limits.x,"},
	"in a class":                {patch: m("class C:\n    " + wantsRetries), want: lacksLimits},
	"in a function":             {patch: m("async def f():\n    " + wantsRetries), want: lacksLimits, unseen: true},
	"taken out of its try":      {base: m("try:\n    " + wantsRetries + "except ImportError: pass\n"), patch: m(wantsRetries), want: lacksLimits, unseen: true},
	"name is only local":        {base: with("limits.py", "def f(RETRIES=1):\n    RETRIES = 2\nclass C:\n    RETRIES = 3\nx = dict(RETRIES=4)\n"), patch: m(wantsRetries), want: lacksRetries},
	"star brings other names":   {base: files{"limits.py": "from .a import *\n", "a.py": "from .limits import *\nA = 1\n"}, patch: m(wantsRetries), want: lacksRetries},
	"logger is no trick":        {base: with("limits.py", "import logging\nlog = logging.getLogger(__name__)\n"), patch: m(wantsRetries), want: lacksRetries},
	"attribute of an object":    {base: with("limits.py", "def f(o):\n    o.RETRIES = 1\n"), patch: m(wantsRetries), want: lacksRetries},
	"__getattr__ makes no file": {base: with("__init__.py", "def __getattr__(n): raise AttributeError(n)\n"), patch: m(wantsRetries), want: lacksLimits},

	"removed name":     {base: files{"limits.py": "RETRIES = 1\n", "m.py": wantsRetries}, patch: limits, want: "p/m.py:1 still imports RETRIES from p.limits, which the patch removes"},
	"removed module":   {base: files{"limits.py": "RETRIES = 1\n", "m.py": wantsRetries}, patch: with("limits.py", gone), want: "still imports the module p.limits"},
	"removed package":  {base: files{"limits/__init__.py": "", "m.py": "from p import limits\n"}, patch: with("limits", gone), want: "still imports limits from p,"},
	"removed via star": {base: files{"limits.py": "RETRIES = 1\n", "__init__.py": "from .limits import *\n", "m.py": "from p import RETRIES\n"}, patch: limits, want: "still imports RETRIES from p,"},
	"removed star":     {base: files{"limits.py": "from .a import *\n", "a.py": "RETRIES = 1\n", "m.py": wantsRetries}, patch: limits, want: "still imports RETRIES"},

	"removed with its user":  {base: files{"limits.py": "RETRIES = 1\n", "m.py": wantsRetries}, patch: files{"limits.py": gone, "m.py": ""}},
	"moved and re-exported":  {base: files{"limits.py": "RETRIES = 1\n", "m.py": wantsRetries}, patch: files{"limits.py": "from .a import RETRIES\n", "a.py": "RETRIES = 1\n"}},
	"module becomes package": {base: files{"limits.py": "RETRIES = 1\n", "m.py": wantsRetries}, patch: files{"limits.py": gone, "limits/__init__.py": "RETRIES = 1\n"}},
	"added by the patch":     {patch: files{"m.py": wantsRetries, "limits.py": "RETRIES = 3\n"}},
	"submodule as a name":    {base: limits, patch: m("from . import limits, __name__ as n\n")},
	"in try":                 {patch: m("try:\n    " + wantsRetries + "except ImportError:\n    pass\n")},
	"type checking":          {patch: m("from typing import TYPE_CHECKING\nif TYPE_CHECKING: " + wantsRetries)},
	"suppressed":             {patch: m("import contextlib\nwith contextlib.suppress(ImportError):\n    " + wantsRetries)},
	"after an early return":  {patch: m("def f(on=0):\n    if not on:\n        return\n    " + wantsRetries + "f()\n")},
	"in a string":            {patch: m("'''\n" + wantsRetries + "'''\n")},
	"star from outside":      {base: with("limits.py", "from os.path import *\n"), patch: m("from .limits import join\n")},
	"__getattr__":            {base: with("limits.py", "def __getattr__(name):\n    return {'RETR' + 'IES': 1}.get(name, [])\n"), patch: m(wantsRetries)},
	"set from another file":  {base: files{"limits.py": "", "__init__.py": "from . import limits as l\nl.RETRIES = 1\n"}, patch: m(wantsRetries)},
	"setattr from another":   {base: files{"limits.py": "", "__init__.py": "from . import limits as l\nfor n in ['RETR' + 'IES']: setattr(l, n, 1)\n"}, patch: m(wantsRetries)},
	"alias in sys.modules":   {base: with("__init__.py", "import os, sys\nsys.modules[__name__ + '.lim' + 'its'] = os\n"), patch: m("import p.limits\n")},
	"alias from another":     {base: files{"__init__.py": "from . import a\n", "a.py": "import os, sys\nsys.modules['p.limits'] = os\n"}, patch: m("import p.limits\n")},
	"longer __path__":        {base: files{"__init__.py": "__path__.append(__path__[0] + '/more')\n", "more/limits.py": "RETRIES = 1\n"}, patch: m(wantsRetries)},
	"set by a decorator": {base: files{
		"a.py": "import sys\ndef export(c): setattr(sys.modules[c.__module__], c.__name__.upper(), c)\n", "limits.py": "from .a import export\n@export\nclass retries: pass\n",
	}, patch: m(wantsRetries)},
	"directory with a dot":  {patch: files{"v1.2/a.py": "from .b import X\n", "v1.2/b.py": "X = 1\n"}, unseen: true},
	"other package":         {patch: m("import elsewhere\nfrom os import nothing\n"), unseen: true},
	"extension module":      {base: files{"limits.py": "", "limits.cpython-312-x86_64-linux-gnu.so": ""}, patch: m(wantsRetries + "import p.limits.sub\n"), unseen: true},
	"bare bytecode":         {base: with("limits.pyc", ""), patch: m(wantsRetries), unseen: true},
	"namespace package":     {base: with("ns/a.py", ""), patch: m("from .ns.b import c\nfrom .ns import d\n"), unseen: true},
	"import hook":           {base: files{"__init__.py": "import sys\nsys.meta_path.append(0)\n", "s/__init__.py": ""}, patch: m("import p.s.x\n"), unseen: true},
	"unreadable source":     {base: with("limits.py", "'"), patch: m(wantsRetries), unseen: true},
	"released with the gap": {base: with("a.py", wantsRetries), patch: m(wantsRetries), unseen: true},
}

func init() {
	for _, text := range []string{
		"RETRIES: int = 1", "a = RETRIES = 1", "a, (b, *RETRIES) = 1, (2, 3)", "def RETRIES(): pass", "async def RETRIES(): pass",
		"class RETRIES: pass", "import os as RETRIES", "from os import sep as RETRIES", "for RETRIES in [1]: pass", "x = 1; RETRIES = 2",
		"with open(__file__) as RETRIES: pass", "if (RETRIES := 1): pass", "try:\n    RETRIES = 1\nfinally:\n    pass",
		"def f():\n    global RETRIES\n    RETRIES = 1\nf()", "globals()['RETR' + 'IES'] = 1", "exec('RETR' + 'IES = 1')",
		"locals().update({'RETR' + 'IES': 1})", "import sys\nsetattr(sys.modules[__name__], 'RETR' + 'IES', 1)",
		"import sys\nclass Lazy(type(sys)):\n    RETRIES = 1\nsys.modules[__name__] = Lazy(__name__)",
	} {
		cases["defined by "+text] = patchCase{base: with("limits.py", text+"\n"), patch: m(wantsRetries)}
	}
}

func (c patchCase) trees() (before, after fstest.MapFS, changed []string) {
	before = fstest.MapFS{"site/p/__init__.py": {}, "site/p/m.py": {}}
	for name, text := range c.base {
		before["site/p/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	after = maps.Clone(before)
	for _, name := range slices.Sorted(maps.Keys(c.patch)) {
		text, name := c.patch[name], "site/p/"+name
		changed = append(changed, name)
		maps.DeleteFunc(after, func(old string, _ *fstest.MapFile) bool { return strings.HasPrefix(old+"/", name+"/") })
		if text != gone {
			after[name] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return before, after, changed
}

func inSite(string) (string, bool) { return "site", true }

func TestOnlyCertainBreakageIsReported(t *testing.T) {
	for name, c := range cases {
		before, after, changed := c.trees()
		got, err := Check(t.Context(), before, after, changed, inSite)
		must(t, err)
		if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || !strings.Contains(got[0].Detail, c.want) || !slices.Contains(changed, got[0].Changed)) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPythonAgreesWithTheCases(t *testing.T) {
	const script = `
import importlib, pathlib, sys
for site in sorted(pathlib.Path().glob("*/site")):
    sys.path.insert(0, str(site))
    try:
        for file in sorted(site.rglob("*.py")):
            importlib.import_module(".".join(file.relative_to(site).with_suffix("").parts).removesuffix(".__init__"))
        print("works")
    except ImportError:
        print("fails")
    del sys.path[0]
    for name in [name for name in sys.modules if name.split(".")[0] == "p"]:
        del sys.modules[name]
`
	python, dir := testtool.Need(t, "python3"), t.TempDir()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(cases)), func(name string) bool { return cases[name].unseen })
	for i, name := range names {
		_, after, _ := cases[name].trees()
		must(t, os.CopyFS(filepath.Join(dir, strings.Repeat("x", i+1)), after))
	}
	cmd := exec.CommandContext(t.Context(), python, "-Bc", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	verdicts := strings.Fields(string(out))
	if err != nil || len(verdicts) != len(names) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, name := range names {
		if (verdicts[i] == "fails") != (cases[name].want != "") {
			t.Errorf("%s: in Python the import %s", name, verdicts[i])
		}
	}
}

func TestWithoutASiteOnlyRelativeImportsAreChecked(t *testing.T) {
	before, after, changed := patchCase{patch: m("import p.other\n" + wantsRetries)}.trees()
	got, err := Check(t.Context(), before, after, changed, func(string) (string, bool) { return "", false })
	if err != nil || len(got) != 1 || !strings.Contains(got[0].Detail, lacksLimits) {
		t.Errorf("got %q, %v", got, err)
	}
}

// fenced fails to open any Python file but m.py.
type fenced struct{ fstest.MapFS }

var errFence = errors.New("another file was read")

func (f fenced) ReadFile(name string) ([]byte, error) {
	if path.Base(name) != "m.py" {
		return nil, &fs.PathError{Op: "read", Path: name, Err: errFence}
	}
	return f.MapFS.ReadFile(name)
}

func TestOtherFilesAreReadOnlyWhenAnImportOrNameChanges(t *testing.T) {
	const old = wantsRetries + "def f():\n    return 1\n"
	for text, want := range map[string]error{
		strings.Replace(old, "1", "2", 1): nil, old + "import os\nX = 1\n": nil,
		old + "from . import a\n": errFence, wantsRetries: errFence,
	} {
		before, after, changed := patchCase{base: m(old), patch: m(text)}.trees()
		if _, err := Check(t.Context(), fenced{before}, fenced{after}, changed, inSite); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", text, err, want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, c := range cases {
		f.Add(c.base["limits.py"], c.patch["m.py"])
	}
	f.Fuzz(func(t *testing.T, limits, text string) {
		before, after, changed := patchCase{base: with("limits.py", limits), patch: m(text)}.trees()
		_, err := Check(t.Context(), before, after, changed, inSite)
		must(t, err)
		if got, _ := Check(t.Context(), after, after, changed, inSite); len(got) > 0 {
			t.Errorf("a patch that changes nothing has the problems %q", got)
		}
	})
}
