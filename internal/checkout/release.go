package checkout

import (
	"context"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/python"
)

// A release is the commit that an installation was built from.
type release struct {
	name  string // a tag, or the start of the commit's hash
	files map[string]blob
}

// findRelease returns nil if the checkout has no commit that the installation points to and agrees with.
func (s *syncer) findRelease(ctx context.Context) (*release, error) {
	tags, err := git(ctx, s.dir, "", "for-each-ref", "--format=%(refname:strip=2)%00", "refs/tags")
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(commitsNamedBy(s.survey.FS, s.in, s.top), tagsOf(s.in, s.top, tags)) {
		if _, err := git(ctx, s.dir, "", "rev-parse", "--quiet", "--verify", name+"^{commit}"); foundNothing(err) {
			continue
		}
		files, err := treeOf(ctx, s.dir, name)
		if err != nil {
			return nil, err
		}
		if agrees, err := s.agreesWith(files); err != nil || agrees {
			return &release{strings.TrimPrefix(name, "refs/tags/"), files}, err
		}
	}
	return nil, nil
}

// agreesWith reports whether a commit has installed files as they are. It takes a sample, and asks for a third
// of that, since a distributor may have patched some. Those that layerpatch has changed say nothing.
func (s *syncer) agreesWith(commit map[string]blob) (bool, error) {
	const sample = 24
	var names []string
	for name := range commit {
		if isPython(name) && strings.HasPrefix(name+"/", s.prefix+s.top+"/") && s.isInstalled(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	same, asked := 0, 0
	for i := 0; i < len(names); i += len(names)/sample + 1 {
		id, err := s.installedID(names[i])
		if err != nil {
			return false, err
		}
		if asked++; id == commit[names[i]].id || len(s.recordsOf(names[i])) > 0 {
			same++
		}
	}
	return same > 0 && 3*same >= asked, nil
}

var (
	// As in 0.9.1.dev3+g1a2b3c4.d20250601, 2.9.0a0+git1a2b3c4 and 2.8.0a0+5228986c39.nv25.5.
	hashInVersion = regexp.MustCompile(`[+.](?:git|g)?([0-9a-f]{7,40})\b`)
	// As torch, numpy, setuptools-scm and versioneer write it.
	hashInSource = regexp.MustCompile(`(?i)(?:git_version|git_revision|commit_id|__commit__|revisionid)\w*"?[^\n'"]*['"]g?([0-9a-f]{7,40})['"]`)
)

// commitsNamedBy returns the hashes that an installation gives for its source.
func commitsNamedBy(fsys fs.FS, in *python.Installation, top string) (hashes []string) {
	origin, _ := fs.ReadFile(fsys, path.Join(in.Metadata, "direct_url.json")) // only pip install git+… leaves one
	texts := []string{"+" + gjson.GetBytes(origin, "vcs_info.commit_id").String()}
	if _, local, ok := strings.Cut(in.Version, "+"); ok {
		texts = append(texts, "+"+local)
	}
	for _, match := range hashInVersion.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
		hashes = append(hashes, match[1])
	}
	for _, name := range []string{"version.py", "_version.py"} {
		source, _ := fs.ReadFile(fsys, in.Locate(top+"/"+name)) // most packages have one of them at most
		if match := hashInSource.FindSubmatch(source); match != nil {
			hashes = append(hashes, string(match[1]))
		}
	}
	return hashes
}

var versionInTag = regexp.MustCompile(`^(?:(.*?)[-_/@=]+)??[vV]?(\d+(?:[._]\d+)*(?:[-._]?[a-zA-Z]+\.?\d*)*)$`)

// tagsOf returns the tags that may be an installation's version, such as v1.2, rel_1_2 and
// serve-1.2. In a monorepo, core==1.2 is langchain-core's and comes before a bare 1.2.
func tagsOf(in *python.Installation, top string, tags []string) []string {
	public, _, _ := strings.Cut(in.Version, "+")
	version, err := pyspec.ParseVersion(public)
	if err != nil {
		return nil
	}
	letters := func(name string) string { return strings.ReplaceAll(pyspec.Normalize(name), "-", "") }
	var own, bare []string
	for _, tag := range tags {
		tag = strings.TrimSpace(tag)
		match := versionInTag.FindStringSubmatch(tag)
		if match == nil {
			continue
		}
		if tagged, err := pyspec.ParseVersion(strings.ReplaceAll(match[2], "_", ".")); err != nil || tagged.Compare(version) != 0 {
			continue
		}
		switch label := letters(path.Base("/" + match[1])); {
		case slices.Contains([]string{"/", "rel", "release", "releases", "version"}, label):
			bare = append(bare, "refs/tags/"+tag)
		case strings.HasSuffix(letters(in.Name), label), label == letters(top):
			own = append(own, "refs/tags/"+tag)
		}
	}
	return append(own, bare...)
}
