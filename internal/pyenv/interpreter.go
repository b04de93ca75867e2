package pyenv

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// An Interpreter is one CPython 3 with its standard library.
type Interpreter struct {
	// Version has 0 as its third number if no file in the image gives that.
	Version pyspec.Version
	// Tags returns the tags of the wheels that run with it.
	Tags func() wheel.Tags

	program, prefix, stdlib string
	platform                wheel.Platform // without the C library, which can cost reading a binary
}

var (
	programName = regexp.MustCompile(`^python(3\.\d+)[dm]*(t?)$`)
	stdlibName  = regexp.MustCompile(`^python(3\.(\d+))(t?)$`)
	// sysconfigName has the ABI's flags, the architecture and the C library.
	sysconfigName = regexp.MustCompile(`^_sysconfigdata_([dmt]*)_(?:linux_)?([a-z0-9_]+)-linux-(gnu|musl)\w*\.py$`)
)

// interpreterAt looks for the standard library as CPython does: in the lib
// directories above the program. version, such as "3.12", may be empty.
func (img *Image) interpreterAt(program, version string) *Interpreter {
	threading := ""
	if m := programName.FindStringSubmatch(path.Base(program)); m != nil {
		version, threading = m[1], m[2]
	}
	for prefix := program; prefix != "."; {
		prefix = path.Dir(prefix)
		var stdlibs []string
		for _, lib := range []string{"lib", "lib64"} {
			for _, m := range img.matches(path.Join(prefix, lib), stdlibName) {
				dir := img.resolve(prefix, lib, m[0]) // conda links python3.1 to python3.12
				if cmp.Or(version, m[1]) == m[1] && m[3] >= threading && path.Base(dir) == m[0] && (img.isFile(dir, "os.py") || img.isFile(dir, "os.pyc")) {
					stdlibs = append(stdlibs, dir)
				}
			}
		}
		// What is not named for its version, such as pyenv's shim, must sit right in the prefix of one library.
		if version == "" && (len(slices.Compact(stdlibs)) != 1 || path.Join(prefix, "bin") != path.Dir(program) || img.isScript(program)) {
			continue
		}
		if stdlibs != nil {
			return img.describe(&Interpreter{program: program, prefix: prefix, stdlib: stdlibs[0]})
		}
	}
	return nil
}

func (img *Image) isScript(name string) bool {
	f, err := img.FS.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	var start [2]byte
	n, _ := f.Read(start[:]) // too short is no script
	return string(start[:n]) == "#!"
}

// wheelArch translates the architectures of images and of GNU triplets, where wheels call them otherwise.
var wheelArch = map[string]string{
	"amd64": "x86_64", "arm64": "aarch64", "386": "i686", "i386": "i686", "arm": "armv7l", "armv6": "armv6l",
	"powerpc64le": "ppc64le", "loong64": "loongarch64",
}

func (img *Image) describe(in *Interpreter) *Interpreter {
	name := stdlibName.FindStringSubmatch(path.Base(in.stdlib))
	build := []string{"", name[3], "", ""}
	if builds := img.matches(in.stdlib, sysconfigName); builds != nil {
		build = builds[0] // "__" sorts before a debug build's "_d_"
	}
	arch := cmp.Or(img.Arch, build[2])
	if arch == "" { // a directory whose Python is not built for Linux
		return nil
	}
	in.platform = wheel.Platform{Flags: build[1], Arch: cmp.Or(wheelArch[arch+img.Variant], wheelArch[arch], arch)}
	in.platform.Minor, _ = strconv.Atoi(name[2])
	in.Version = img.fullVersion(in, name[1], build[0])
	in.Tags = sync.OnceValue(func() wheel.Tags {
		p := in.platform
		p.Libc, p.LibcMinor = img.libc(build[3] == "musl")
		return p.Tags()
	})
	return in
}

// fullVersion looks in the C headers, then in dpkg's database, and then at
// the directory that Python was built in, which is how Fedora and Alpine tell.
func (img *Image) fullVersion(in *Interpreter, short, sysconfig string) pyspec.Version {
	version := `(` + regexp.QuoteMeta(short) + `\.\d+)`
	sources := [][2]string{{path.Join(in.prefix, "include", "python"+short+in.platform.Flags, "patchlevel.h"), `PY_VERSION\s+"` + version}}
	if name := "python" + short + "-minimal"; in.prefix == "usr" {
		for _, file := range []string{"var/lib/dpkg/status", "var/lib/dpkg/status.d/" + name} {
			sources = append(sources, [2]string{file, `Package: ` + regexp.QuoteMeta(name) + `\n(?:.+\n)*?Version: ` + version})
		}
	}
	full := short + ".0"
	for _, source := range append(sources, [2]string{path.Join(in.stdlib, sysconfig), `/(?:Python|python3\.\d+)-` + version}) {
		if m := regexp.MustCompile(source[1]).FindStringSubmatch(img.evidence(source[0])); m != nil {
			full = m[1]
			break
		}
	}
	v, _ := pyspec.ParseVersion(full) // digits and dots
	return v
}

var (
	lddVersion   = regexp.MustCompile(`ldd \([^)\n]*(?:GLIBC|GNU libc|glibc)[^\n]*\) 2\.(\d+)`)
	glibcVersion = regexp.MustCompile(`GNU C Library [^\n\x00]* version 2\.(\d+)`)
	muslVersion  = regexp.MustCompile(`P:musl\nV:1\.(\d+)`)
	muslLoader   = regexp.MustCompile(`^ld-musl-.*\.so\.1$`)
	multiarchDir = regexp.MustCompile(`^.*-linux-gnu\w*$`)
)

// libc asks ldd, which is a script of glibc's, before the library itself:
// only text is at hand without reading a layer again.
func (img *Image) libc(builtForMusl bool) (name string, minor int) {
	tells := func(pattern *regexp.Regexp, file string) bool {
		m := pattern.FindStringSubmatch(img.evidence(file))
		if m != nil {
			n, _ := strconv.ParseUint(m[1], 10, 8) // 255 at most, which bounds the tags
			minor = int(n)
		}
		return m != nil
	}
	libraries := []string{"lib64/libc.so.6", "lib/libc.so.6"}
	for _, m := range img.matches("lib", multiarchDir) {
		libraries = append(libraries, path.Join("lib", m[0], "libc.so.6"))
	}
	// Before 3.11, a Python on Alpine says that it was built for glibc.
	if !builtForMusl && (tells(lddVersion, "usr/bin/ldd") || slices.ContainsFunc(libraries, func(file string) bool { return tells(glibcVersion, file) })) {
		return "glibc", minor
	}
	if img.matches("lib", muslLoader) == nil {
		return "", 0
	}
	minor = 1 // the oldest that has wheels
	tells(muslVersion, "lib/apk/db/installed")
	return "musl", minor
}

// short returns the version as in "3.12".
func (in *Interpreter) short() string { return fmt.Sprint("3.", in.platform.Minor) }

// Markers returns the values for markers. The kernel's are empty, since an image has none.
func (in *Interpreter) Markers() pyspec.Environment {
	return pyspec.Environment{
		"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": in.platform.Arch,
		"implementation_name": "cpython", "platform_python_implementation": "CPython",
		"python_version": in.short(), "python_full_version": in.Version.String(), "implementation_version": in.Version.String(),
	}
}

// siteModuleHas reports whether the distribution's site.py has a word, which shows its own layout.
func (in *Interpreter) siteModuleHas(img *Image, word string) bool {
	return strings.Contains(img.evidence(in.stdlib, "site.py"), word)
}
