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
	if extension := sh.compiledParent(dir); extension != "" {
		return fmt.Errorf("/%s is hidden by /%s, which Python imports instead of a directory without __init__.py", source, extension)
	}
	return hiddenInLibrary(sh.FS, source)
}

// compiledParent returns an extension module that takes the place of a directory or of one above it,
// as sub.abi3.so does for a sub/ that is no package, or else "". A plain lib.so counts only inside a package.
func (sh *Shadows) compiledParent(dir string) string {
	for ; dir != "."; dir = path.Dir(dir) {
		parent, name := path.Dir(dir), path.Base(dir)
		if sh.isPackage(dir) {
			continue
		}
		if extension := sh.extensionsIn(parent)[name]; extension != "" && (extension != name+".so" || sh.isPackage(parent)) {
			return path.Join(parent, extension)
		}
	}
	return ""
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
		if ext := path.Ext(e.Name()); ext != ".so" && ext != ".pyd" {
			continue // sooner than the expression would
		}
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

// InImportDirs returns a file that Python may import instead of a module of an installation because it is of
// another form and earlier on the path, such as app/serve.py or app/serve.abi3.so for the package serve/, or else "".
func (s *Survey) InImportDirs(in *Installation, m Module) string {
	top, _, _ := strings.Cut(m.Name, "/")
	stem := strings.TrimSuffix(top, ".py")
	for _, dir := range s.importDirs {
		if dir == in.Root() || s.exists(dir, top) && (top != stem || s.isPackage(path.Join(dir, top))) {
			continue // a copy of the same form is an installation of its own
		}
		for _, e := range s.sites[dir].entries {
			if name := e.Name(); strings.HasPrefix(name, stem+".") && (name == stem+".py" || name == stem+".pyc" || extensionName.MatchString(name)) {
				return path.Join(dir, name)
			}
		}
	}
	return ""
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
		if has, err := z.has(s.FS, module); err != nil {
			return "", err
		} else if has {
			return z.file, nil
		}
	}
	return "", nil
}

func (z *zipOnPath) has(fsys fs.FS, module string) (bool, error) {
	if z.names == nil {
		if err := z.list(fsys); err != nil {
			return false, fmt.Errorf("/%s is on Python's path: %w", z.file, err)
		}
	}
	prefix := z.inner + module
	if !strings.HasSuffix(module, ".py") {
		prefix += "/"
	}
	i, _ := slices.BinarySearch(z.names, prefix)
	return i < len(z.names) && strings.HasPrefix(z.names[i], prefix), nil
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
