//go:build e2e

package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
)

func TestInstallFromThePackages(t *testing.T) {
	l := newLab(t)
	l.shareGo(t)
	l.env = append(l.env, "GOFLAGS=-buildvcs=false") // which must not cost a package its version
	clone := l.clone(t)
	l.in(t, clone, "goreleaser", "check").ok(t)

	config := filepath.Join(scratch(t), "host.yaml")
	writeYAML(t, config, readYAML[any](t, ".goreleaser.yaml", "[linux, darwin, windows]", "[linux]", "[amd64, arm64]", "["+runtime.GOARCH+"]"))
	l.in(t, clone, "goreleaser", "release", "--snapshot", "--config", config).ok(t)
	dist, commit := filepath.Join(clone, "dist"), l.git(t, clone, "rev-parse", "HEAD")
	deb, archive := onlyFile(t, dist+"/*.deb"), onlyFile(t, dist+"/*.tar.gz")
	wantText(t, l.in(t, dist, "sha256sum", "--check", "checksums.txt").ok(t), filepath.Base(deb), filepath.Base(archive))
	wantText(t, l.tool(t, "dpkg-deb", "--field", deb, "Version").ok(t), commit[:7])

	system, unpacked := scratch(t), scratch(t)
	l.tool(t, "dpkg", "--root", system, "--log", os.DevNull, "--install", deb).ok(t)
	l.tool(t, "tar", "-xf", archive, "-C", unpacked, "--strip-components=1").ok(t)
	must(t, os.RemoveAll(clone))
	installed := system + "/usr/bin/layerpatch"
	for _, binary := range []string{installed, unpacked + "/layerpatch"} {
		wantText(t, l.tool(t, binary, "version").ok(t), "-"+commit[:12]+" linux/"+runtime.GOARCH)
		wantStatic(t, binary)
	}
	for _, name := range []string{"docs/install.md", "schema/patchset.json", "examples/Dockerfile"} {
		onlyFile(t, filepath.Join(unpacked, name))
		onlyFile(t, filepath.Join(system, "usr/share/doc/layerpatch", name))
	}
	onlyFile(t, unpacked+"/completions/layerpatch.zsh")

	src := l.push(t, fixture.Torch())
	l.wantPatched(t, src, l.in(t, system, installed, "apply", src, l.ref("patched:deb")).ok(t))

	l.env = append(l.env, "PATH="+system+"/usr/bin:"+pathWithout("layerpatch"), "XDG_DATA_DIRS="+system+"/usr/share", "TERM=xterm")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		t.Run(shell+" completes", func(t *testing.T) { testCompletion(t, l, shell, system) })
	}
}

func TestInstallFromAGitURL(t *testing.T) {
	l := newLab(t)
	l.shareGo(t)
	clone, bin := l.clone(t), scratch(t)
	l.env = append(l.env, "GOBIN="+bin)
	install := func(flags ...string) (version string) {
		l.in(t, clone, "go", slices.Concat([]string{"install"}, flags, []string{"./cmd/layerpatch"})...).ok(t)
		return l.tool(t, bin+"/layerpatch", "version").ok(t)
	}
	l.git(t, clone, "tag", "v1.2.3")
	wantText(t, install(), "layerpatch v1.2.3 ")
	wantText(t, install("-buildvcs=false"), "layerpatch devel ")
	writeFile(t, clone+"/local-change", "")
	wantText(t, install(), "layerpatch v1.2.3+dirty ")

	must(t, os.RemoveAll(clone))
	src := l.push(t, fixture.Torch())
	l.wantPatched(t, src, l.in(t, bin, bin+"/layerpatch", "apply", src, l.ref("patched:git")).ok(t))
}

func TestInstallAsALibrary(t *testing.T) {
	l := newLab(t)
	l.shareGo(t)
	const layerpatch = "github.com/layerpatch/layerpatch"
	clone, module := l.clone(t), scratch(t)
	writeFile(t, module+"/main.go", readFile(t, clone+"/examples/library/main.go"))
	writeFile(t, module+"/store/main.go", readFile(t, clone+"/examples/store/main.go"))
	l.in(t, module, "go", "mod", "init", "registry.example/app").ok(t)
	l.in(t, module, "go", "mod", "edit", "-require", layerpatch+"@v0.0.0", "-replace", layerpatch+"="+clone).ok(t)
	tidy := l.command(t, "go", "mod", "tidy")
	tidy.Dir, tidy.Env = module, os.Environ() // it needs the module proxy
	run(t, tidy).ok(t)
	l.in(t, module, "go", "build", "-o", "bin/", "./...").ok(t)

	src := l.push(t, fixture.Torch())
	for _, example := range []string{"app", "store"} {
		l.wantPatched(t, src, l.tool(t, module+"/bin/"+example, src, l.ref("patched:"+example)).ok(t))
	}
}

func onlyFile(t *testing.T, pattern string) string {
	t.Helper()
	names, err := filepath.Glob(pattern)
	if err != nil || len(names) != 1 {
		t.Fatalf("%s matches %q, want one file (%v)", pattern, names, err)
	}
	return names[0]
}

func wantStatic(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	must(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s needs a dynamic loader", binary)
	}
}
