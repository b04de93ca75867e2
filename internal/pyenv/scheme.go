package pyenv

import (
	"path"
	"slices"

	"github.com/layerpatch/layerpatch/internal/wheel"
)

func (f *finder) site(elem ...string) *Site {
	dir := f.resolve(elem...)
	if f.sites[dir] == nil {
		f.sites[dir] = &Site{Dir: dir, image: f.Image}
	}
	return f.sites[dir]
}

// withScheme returns the sites of a scheme, purelib first.
func (f *finder) withScheme(prefix, purelib, platlib, headers string) []*Site {
	scheme := Scheme{wheel.Data: ".", wheel.Purelib: purelib, wheel.Platlib: platlib, wheel.Scripts: "bin", wheel.Headers: headers}
	for category, dir := range scheme {
		scheme[category] = f.resolve(prefix, dir)
	}
	sites := slices.Compact([]*Site{f.site(prefix, purelib), f.site(prefix, platlib)})
	for _, site := range sites {
		site.Scheme = scheme
	}
	return sites
}

// prefixSites is the usual layout. Compiled packages go to lib64 if the standard library is there.
func (f *finder) prefixSites(in *Interpreter, prefix, headers string) []*Site {
	below := path.Join(path.Base(in.stdlib), "site-packages")
	return f.withScheme(prefix, path.Join("lib", below), path.Join(path.Base(path.Dir(in.stdlib)), below), headers)
}

// baseSites returns the sites of a Python outside any venv, the main one first.
// Debian and Fedora keep /usr for their package managers, and send pip to /usr/local, but for headers.
func (f *finder) baseSites(in *Interpreter) []*Site {
	headers := path.Join("include", "python"+in.short()+in.platform.Flags)
	local, lib := path.Join(in.prefix, "local"), path.Join("lib", path.Base(in.stdlib))
	switch headers := path.Join("..", headers); {
	case in.siteModuleHas(f.Image, "dist-packages"):
		packages := path.Join(lib, "dist-packages")
		return append(f.withScheme(local, packages, packages, headers), f.site(in.prefix, "lib/python3/dist-packages"), f.site(in.prefix, packages))
	case in.siteModuleHas(f.Image, "RPM_BUILD_ROOT"):
		return append(f.prefixSites(in, local, headers), f.site(in.stdlib, "site-packages"), f.site(in.prefix, lib, "site-packages"))
	}
	return f.prefixSites(in, in.prefix, headers)
}

// looseSite returns a site that is not a Python's own, with the scheme of
// `pip install --user` or `--prefix` if its path is of that form, or else of `--target`.
func (f *finder) looseSite(dir string) *Site {
	site := f.site(dir)
	m := siteInPrefix.FindStringSubmatch(dir)
	switch {
	case site.Scheme != nil || site.owner != nil || m != nil && m[1] == "usr":
	case m != nil:
		below := dir[len(m[1]):]
		f.withScheme(m[1], below, below, path.Join("include", m[2]))
	default:
		f.withScheme(dir, ".", ".", "include/python")
	}
	return site
}
