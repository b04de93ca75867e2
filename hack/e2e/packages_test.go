//go:build e2e

package e2e

import (
	"archive/tar"
	"encoding/json"
	"maps"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/testwheel"
)

// pythons are the three kinds of environment: conda's, a venv and Debian's.
var pythons = []string{"/opt/conda/bin/python3.11", "/opt/venv/bin/python", "/usr/bin/python3.11"}

// cxxRuntime is for greenlet, which conda-forge builds with a newer C++ compiler than Debian has.
const cxxRuntime = "LD_PRELOAD=/opt/conda/lib/libstdc++.so.6"

// A piplab has an image with the three, an index of newer wheels, and the image unpacked for pip to work in.
type piplab struct {
	*lab
	base, oracle, index string
	pins                []string
}

func newPiplab(t *testing.T) *piplab {
	t.Helper()
	l := &piplab{lab: newLab(t)}
	wheels, err := fixture.NewPackages().Wheels(t.Context(), "new-packages")
	must(t, err)
	server := httptest.NewServer(testwheel.Index{Dir: wheels})
	t.Cleanup(server.Close)
	l.index = server.URL + "/simple"
	l.env = append(l.env, "PIP_CONFIG_FILE="+os.DevNull, "PIP_INDEX_URL="+l.index, "NO_PROXY=127.0.0.1")
	entries, err := os.ReadDir(wheels)
	must(t, err)
	for _, e := range entries {
		parts := strings.Split(e.Name(), "-")
		l.pins = append(l.pins, parts[0]+"=="+parts[1])
	}
	if len(l.pins) < 30 {
		t.Fatalf("only %d wheels: %s", len(l.pins), l.pins)
	}

	// The venv is made by Python and filled by pip, with the old releases that conda has.
	ref := l.push(t, fixture.TwoPythons())
	l.oracle = l.unpack(t, ref).dir
	old := filepath.Join(l.oracle, "tmp/old")
	must(t, os.Mkdir(old, 0o755))
	must(t, fixture.PackWheels(filepath.Join(l.oracle, "opt/conda"), old))
	l.in(t, l.oracle, "/usr/bin/python3", "-m", "venv", "--without-pip", "/opt/venv").ok(t)
	l.pip(t, pythons[1], "install", "--no-index", "--find-links", "/tmp/old", "flask", "requests", "rich", "greenlet", "psutil", "tqdm")
	must(t, os.RemoveAll(old))
	layer := filepath.Join(scratch(t), "venv.tar")
	l.tool(t, "tar", "--create", "--file", layer, "--directory", l.oracle, "opt/venv").ok(t)
	l.base = l.ref("three-pythons:1")
	l.tool(t, "crane", "append", "--base", ref, "--new_layer", layer, "--new_tag", l.base).ok(t)
	return l
}

func (l *piplab) in(t *testing.T, root string, command ...string) result {
	t.Helper()
	return l.tool(t, "chroot", append([]string{root}, command...)...)
}

// pip changes one of the oracle's Pythons. Debian's has its own pip, which spares dpkg's files as others do not.
func (l *piplab) pip(t *testing.T, python string, args ...string) {
	t.Helper()
	if args[0] == "install" {
		args = append(args, "--no-compile")
	}
	pip := []string{python, "-m", "pip"}
	if python == pythons[1] {
		pip = []string{pythons[0], "-m", "pip", "--python", python}
	}
	l.in(t, l.oracle, slices.Concat(pip, args, []string{"--no-cache-dir", "--disable-pip-version-check", "--break-system-packages"})...).ok(t)
}

// apply patches all three environments, and returns the result's name and its files.
func (l *piplab) apply(t *testing.T, src, tag string, args ...string) (string, rootfs) {
	t.Helper()
	dst := l.ref("three-pythons:" + tag)
	for _, python := range pythons {
		args = append(args, "--python", python)
	}
	l.layerpatch(t, append([]string{"apply", src, dst}, args...)...).ok(t)
	l.layerpatch(t, append([]string{"check", dst}, args...)...).ok(t)
	return dst, l.unpack(t, dst)
}

var (
	// These are the differences from pip that docs/packages.md lists.
	ownFiles     = regexp.MustCompile(`(^|/)(__pycache__|\.layerpatch)(/|$)|/conda-meta/|\.dist-info/INSTALLER$`)
	ownRows      = regexp.MustCompile(`(?m)^.*(\.pyc|/\.layerpatch/.*|/INSTALLER),.*\n|(bin/[^,]+),.*`)
	wrapperLines = regexp.MustCompile(`(?m)^(# -\*- coding.*|import re|    sys\.argv\[0\] = .*)\n`)
)

// compare fails for each path that is not as pip has left it.
func (l *piplab) compare(t *testing.T, ours rootfs) {
	t.Helper()
	theirs := list(t, l.oracle)
	all := maps.Clone(theirs.files)
	maps.Copy(all, ours.files)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		a, weHave := ours.files[name]
		b, theyHave := theirs.files[name]
		normal := func(r rootfs) string {
			if path.Base(name) != "RECORD" {
				return wrapperLines.ReplaceAllString(r.read(t, name), "")
			}
			return strings.Join(slices.Sorted(strings.Lines(ownRows.ReplaceAllString(r.read(t, name), "$2"))), "")
		}
		switch {
		case ownFiles.MatchString(name):
		case !weHave && b.mode.IsDir(): // pip leaves some empty; a file in one has its own turn
		case weHave != theyHave:
			t.Errorf("/%s: we have it: %t; pip has it: %t", name, weHave, theyHave)
		case a.attributes != b.attributes:
			t.Errorf("/%s: ours is %v, pip's %v", name, a.attributes, b.attributes)
		case a.content != b.content && (path.Base(name) != "RECORD" && path.Base(path.Dir(name)) != "bin" || normal(ours) != normal(theirs)):
			t.Errorf("/%s: ours is\n%.600s\npip's is\n%.600s", name, normal(ours), normal(theirs))
		}
	}
}

func TestPackagesEndUpAsPipLeavesThem(t *testing.T) {
	l := newPiplab(t)
	requirements := filepath.Join(scratch(t), "requirements.txt")
	writeFile(t, requirements, strings.Join(l.pins, "\n"))
	upgraded, ours := l.apply(t, l.base, "upgraded", "-p", requirements)
	for _, python := range slices.Backward(pythons) { // conda's last, since it upgrades pip itself
		l.pip(t, python, append([]string{"install"}, l.pins...)...)
	}
	l.compare(t, ours)

	for python, bin := range map[string]string{pythons[0]: "/opt/conda/bin/", pythons[1]: "/opt/venv/bin/", pythons[2]: "/usr/local/bin/"} {
		l.in(t, ours.dir, append([]string{"env", cxxRuntime, python, "-c", readFile(t, "testdata/installed.py")}, l.pins...)...).ok(t)
		l.in(t, ours.dir, bin+"pip3.11", "check").ok(t)
		l.in(t, ours.dir, "sh", "-ec", `$0flask --version; $0pygmentize -V; $0ttx --version; echo '{"a": 1}' | $0jp.py a`, bin).ok(t)
	}
	l.scannerSeesOneVersion(t, ours, "urllib3", "2.3.0")

	if reverted := l.layerpatch(t, "revert", upgraded, l.ref("three-pythons:reverted")).ok(t); !strings.Contains(reverted, l.digest(t, l.base)) {
		t.Errorf("revert gave %s", reverted)
	}

	if os.Getenv("LAYERPATCH_SLOW_PACKAGES") == "" {
		return
	}
	gone := []string{"flask", "greenlet", "fonttools", "jmespath", "pydantic"}
	_, ours = l.apply(t, upgraded, "removed", "--uninstall", strings.Join(gone, ","))
	for _, python := range pythons {
		l.pip(t, python, append([]string{"uninstall", "--yes"}, gone...)...)
	}
	l.compare(t, ours)
}

// scannerSeesOneVersion checks that conda's records and Python's no longer tell of an old release.
func (l *piplab) scannerSeesOneVersion(t *testing.T, root rootfs, name, version string) {
	t.Helper()
	cmd := l.command(t, "syft", "scan", "--output", "json", "--override-default-catalogers", "python-installed-package-cataloger,conda-meta-cataloger",
		"--select-catalogers", "-file", "dir:"+filepath.Join(root.dir, "opt/conda"))
	cmd.Env = append(cmd.Env, "SYFT_CHECK_FOR_APP_UPDATE=false")
	var report struct {
		Artifacts []struct{ Name, Version string }
	}
	must(t, json.Unmarshal([]byte(run(t, cmd).ok(t)), &report))
	var versions []string
	for _, a := range report.Artifacts {
		if a.Name == name {
			versions = append(versions, a.Version)
		}
	}
	if !slices.Equal(versions, []string{version}) {
		t.Errorf("syft finds %s %s", name, versions)
	}
}

func TestTheActionInstallsAndUninstalls(t *testing.T) {
	l := newLab(t)
	var python []entry
	for name, content := range testwheel.Python("usr/local", "3.12.4") {
		python = append(python, entry{tar.Header{Name: name, Mode: 0o755}, content})
	}
	for name, content := range testwheel.Files("b-1-py3-none-any.whl", map[string]string{"b.py": ""}) {
		python = append(python, entry{tar.Header{Name: "usr/local/lib/python3.12/site-packages/" + name, Mode: 0o644}, content})
	}
	src, j := l.extend(t, l.push(t, fixture.Tiny()), python...), l.newJob(t, t.TempDir())
	testwheel.Write(j.workspace, "a-1-py3-none-any.whl", map[string]string{"a.py": ""})
	j.exits(t, 0, inputs{"source": src, "destination": l.ref("patched:1"), "install": "a==1\r\n", "uninstall": "b", "args": "--no-index\n--find-links ."})
	wantText(t, j.summary(t), "packages applied a 1", "packages applied b 1")
}
