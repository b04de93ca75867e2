package python

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file finds what Python would import in place of a source that we can patch.

// A Shadows tells whether Python would run a source file. It lists each directory once.
type Shadows struct {
	FS         fs.FS
	extensions map[string]map[string]string // by directory, then by module
}

// Of says what Python imports instead of a source file, or returns nil.
func (sh *Shadows) Of(source string) error {
	dir := path.Dir(source)
	stem, isSource := strings.CutSuffix(path.Base(source), ".py")
	if !isSource {
		return nil
	}
	if sh.isPackage(path.Join(dir, stem)) {
		return fmt.Errorf("/%s is hidden by the package %s/ beside it, which Python imports instead", source, stem)
	}
	if extension := sh.extensionsIn(dir)[stem]; extension != "" {
		return fmt.Errorf("/%s is compiled into %s, which Python imports instead; to run the source, delete that file by an earlier rule of a patch set", source, extension)
	}
	if version, ok := frozenIn(sh.FS, source); ok {
		return fmt.Errorf("/%s is frozen into Python %s, which never reads the file; changing it takes a new interpreter", source, version)
	}
	return nil
}

// isPackage reports whether a directory has an __init__ in any form.
func (sh *Shadows) isPackage(dir string) bool {
	exists := func(name string) bool {
		_, err := fs.Stat(sh.FS, path.Join(dir, name))
		return err == nil
	}
	return exists(".") && (exists("__init__.py") || exists("__init__.pyc") || sh.extensionsIn(dir)["__init__"] != "")
}

// IsCompiled reports whether an extension module of a source's name lies beside it.
func (sh *Shadows) IsCompiled(source string) bool {
	return sh.extensionsIn(path.Dir(source))[strings.TrimSuffix(path.Base(source), ".py")] != ""
}

// Lifted reports whether what hides a source is among the removed paths.
func (sh *Shadows) Lifted(source string, removed map[string]bool) bool {
	stem := strings.TrimSuffix(source, ".py")
	return removed[stem] || removed[stem+"/__init__.py"] || removed[path.Join(path.Dir(source), sh.extensionsIn(path.Dir(source))[path.Base(stem)])]
}

// extensionName has the suffixes that some interpreter imports. Another library, such as config.cuda.so, hides nothing.
var extensionName = regexp.MustCompile(`^([^.]+)(?:\.abi3t?|\.(?:cp|pypy|graalpy|pyston)[^.]*\d[^.]*)?\.(?:so|pyd)$`)

// extensionsIn finds modules such as config.cpython-312-x86_64-linux-gnu.so, which mypyc and Cython put beside their sources.
func (sh *Shadows) extensionsIn(dir string) map[string]string {
	if known, ok := sh.extensions[dir]; ok {
		return known
	}
	found := map[string]string{}
	entries, _ := fs.ReadDir(sh.FS, dir) // a new directory has none
	for _, e := range entries {
		if match := extensionName.FindStringSubmatch(e.Name()); match != nil {
			found[match[1]] = e.Name()
		}
	}
	if sh.extensions == nil {
		sh.extensions = map[string]map[string]string{}
	}
	sh.extensions[dir] = found
	return found
}

// Compiled returns a file of a site that is a whole top-level module without its source,
// such as serve.abi3.so or serve.pyc for "serve", or else "".
func (s *Survey) Compiled(module string) string {
	if s.compiled == nil {
		s.compiled = map[string]string{}
		for _, site := range s.sortedSites() {
			for _, e := range site.entries {
				if stem, _, _ := strings.Cut(e.Name(), "."); e.Name() == stem+".pyc" || extensionName.MatchString(e.Name()) {
					s.compiled[stem] = path.Join(site.dir, e.Name())
				}
			}
		}
	}
	return s.compiled[module]
}

// frozenSince has the minor version of Python 3 from which each module is built
// into the interpreter, as in CPython's Python/frozen.c.
var frozenSince = map[string]int{
	"importlib/_bootstrap": 3, "importlib/_bootstrap_external": 5, "zipimport": 8,
	"abc": 11, "codecs": 11, "io": 11, "os": 11, "site": 11, "stat": 11, "_collections_abc": 11, "_sitebuiltins": 11,
	"genericpath": 11, "ntpath": 11, "posixpath": 11, "importlib/util": 11, "importlib/machinery": 11, "runpy": 11,
}

var (
	stdlibModule = regexp.MustCompile(`^(.*\bpython(3\.(\d+))t?)/([\w/]+)\.py$`)
	stdlibZip    = regexp.MustCompile(`^python3\d+t?\.zip$`) // first on the path of every interpreter
)

func frozenIn(fsys fs.FS, source string) (version string, frozen bool) {
	match := stdlibModule.FindStringSubmatch(source)
	if match == nil {
		return "", false
	}
	minor, _ := strconv.Atoi(match[3])
	if since, ok := frozenSince[match[4]]; !ok || minor < since {
		return "", false
	}
	_, err := fs.Stat(fsys, match[1]+"/os.py") // the landmark by which Python knows its library
	return match[2], err == nil
}

// A zipOnPath is an archive that zipimport reads modules from.
type zipOnPath struct {
	file, inner string
	names       []string // sorted, and nil until the archive is read
}

// addZip notes an entry of sys.path, such as app/deps.zip/lib, if it leads into a file.
func (s *Survey) addZip(entry string) {
	for file := entry; file != "."; file = path.Dir(file) {
		if info, err := fs.Stat(s.FS, file); err == nil {
			if info.Mode().IsRegular() {
				s.zips = append(s.zips, &zipOnPath{file: file, inner: strings.TrimPrefix(entry[len(file):]+"/", "/")})
			}
			return
		}
	}
}

// ZipWith returns an archive on Python's path that has a module, such as "serve" or "six.py", or else "".
func (s *Survey) ZipWith(module string) (string, error) {
	for _, z := range s.zips {
		if z.names == nil {
			if err := z.list(s.FS); err != nil {
				return "", fmt.Errorf("/%s is on Python's path: %w", z.file, err)
			}
		}
		prefix := z.inner + module
		if !strings.HasSuffix(module, ".py") {
			prefix += "/"
		}
		if i, _ := slices.BinarySearch(z.names, prefix); i < len(z.names) && strings.HasPrefix(z.names[i], prefix) {
			return z.file, nil
		}
	}
	return "", nil
}

// bundledSite is where shiv and pex keep the packages that they unpack and put on the path.
var bundledSite = regexp.MustCompile(`^(?:site-packages|\.deps/[^/]+)/`)

func (z *zipOnPath) list(fsys fs.FS) error {
	file, err := fsys.Open(z.file)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content, ok := file.(io.ReaderAt)
	if !ok { // an earlier rule has added the file
		data, err := io.ReadAll(file)
		if err != nil {
			return err
		}
		content = bytes.NewReader(data)
	}
	z.names = []string{}
	archive, err := zip.NewReader(content, info.Size())
	if errors.Is(err, zip.ErrFormat) {
		return nil // Python passes over such an entry too
	}
	if archive == nil {
		return err
	}
	for _, f := range archive.File {
		z.names = append(z.names, f.Name)
		if site := bundledSite.FindString(f.Name); site != "" {
			z.names = append(z.names, f.Name[len(site):])
		}
	}
	slices.Sort(z.names)
	return nil
}
