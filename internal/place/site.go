package place

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/repofile"
)

var sitePrefix = regexp.MustCompile(`^(.*?/)??(site|dist)-packages/`)

// siteOf returns the start of a path up to and with its site-packages, or "".
// One among a repository's tests is a fixture.
func siteOf(name string) string {
	if !strings.Contains(name, "-packages/") || repofile.IsTestDir(repofile.Top(name)) {
		return ""
	}
	return sitePrefix.FindString(name)
}

func isSite(prefix string) bool { return prefix != "" && siteOf(prefix) == prefix }

// bySite places the files whose paths lead into a site but into no installed
// module, such as a .pth file or a new package. The diff was made from an
// image, and this one may have its site elsewhere.
func (p *placer) bySite() {
	var sites []string
	for _, f := range p.unplaced() {
		prefix := siteOf(f.name)
		if prefix == "" {
			continue
		}
		if sites == nil {
			sites = p.sites()
		}
		rest := f.name[len(prefix):]
		for _, site := range p.successors(prefix, repofile.Top(rest), sites) {
			f.spots, f.literal = append(f.spots, spot{dir: site, path: rest, prefix: prefix}), true
		}
		if !f.placed() {
			p.refuse("the image has no /%s, and nothing says which of its sites %s is for; write that site's path in the diff", path.Clean(prefix), rest)
			return
		}
	}
}

// sites returns the site-packages directories that have an installation.
func (p *placer) sites() []string {
	all, err := p.survey.All()
	p.fail(err)
	sites := map[string]bool{}
	for _, in := range all {
		sites[in.Site] = true
	}
	maps.DeleteFunc(sites, func(site string, _ bool) bool { return !isSite(site + "/") })
	return append([]string{}, slices.Sorted(maps.Keys(sites))...)
}

// successors returns the sites that stand for the one at prefix, as far as the entry top is concerned.
func (p *placer) successors(prefix, top string, sites []string) []string {
	for _, dir := range p.tops() {
		if site := p.withThisPython(path.Join(dir, prefix)); p.exists(site) {
			return []string{site}
		}
	}
	if having := slices.DeleteFunc(slices.Clone(sites), func(site string) bool { return !p.exists(path.Join(site, top)) }); len(having) > 0 {
		return having
	}
	for _, f := range p.files {
		if f.placed() && f.spots[0].inModule() && f.spots[0].prefix == prefix {
			var beside []string
			for _, in := range f.spots[0].owners {
				beside = append(beside, in.Site)
			}
			return beside
		}
	}
	if len(sites) == 1 {
		return sites
	}
	return nil
}

var pythonDir = regexp.MustCompile(`^(.*/lib(?:64)?|lib(?:64)?)/(python\d\.\d+t?)(/.*)?$`)

// withThisPython turns the lib/python3.11 of a path into the lib/python3.12
// that the image has in its place. Any other path stays as it is.
func (p *placer) withThisPython(name string) string {
	match := pythonDir.FindStringSubmatch(name)
	if match == nil || p.exists(match[1]+"/"+match[2]) {
		return name
	}
	entries, _ := p.survey.FS.ReadDir(match[1]) // without the directory there is no other Python in it
	entries = slices.DeleteFunc(slices.Clone(entries), func(e fs.DirEntry) bool { return !e.IsDir() || !pythonDir.MatchString("lib/"+e.Name()) })
	if len(entries) != 1 {
		return name
	}
	return match[1] + "/" + entries[0].Name() + match[3]
}
