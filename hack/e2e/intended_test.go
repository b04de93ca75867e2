//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// wantOnlyPatched checks that two trees differ in the given files of torch,
// their bytecode, torch's records and one of ours for each, and in nothing else. Files with like
// names, such as _dynamo/guards.py and torch_function.py, are thereby unchanged.
func wantOnlyPatched(t *testing.T, before, after rootfs, site string, sources ...string) {
	t.Helper()
	record := before.only(t, site+"/torch-*.dist-info/RECORD")
	meta := before.only(t, path.Join(site, "../../../conda-meta/pytorch-[0-9]*.json"))
	want := map[string]string{record: "modified", meta: "modified"}
	for _, source := range sources {
		source = path.Join(site, source)
		want[source] = "modified"
		bytecode := before.glob(path.Dir(source) + "/__pycache__/" + strings.TrimSuffix(path.Base(source), "py") + "*.pyc")
		if len(bytecode) == 0 {
			t.Errorf("the fixture has no bytecode for %s", source)
		}
		for _, name := range bytecode {
			want[name] = "deleted"
		}
	}
	notes := path.Dir(record) + "/.layerpatch"
	ours := after.glob(notes + "/*.json")
	if len(ours) != len(sources) {
		t.Errorf("the rules have left the records %q", ours)
	}
	for _, name := range append(ours, notes) {
		want[name] = "added"
	}
	got := diff(before, after)
	if !maps.Equal(got, want) {
		t.Errorf("the trees differ in\n%v\nwant\n%v", got, want)
	}
	for name, change := range got {
		if old, now := before.files[name].attributes, after.files[name].attributes; change == "modified" && old != now {
			t.Errorf("%s: attributes went from %+v to %+v", name, old, now)
		}
	}
	wantRecordsFollow(t, record, after, want, readRecord(t, before, record), readRecord(t, after, record))
	wantRecordsFollow(t, meta, after, want, readCondaMeta(t, before, meta), readCondaMeta(t, after, meta))
}

// A claim is what a package record says of one file. It may leave out either part.
type claim struct{ sha256, size string }

// wantRecordsFollow checks that a record tells the truth about the changed
// files, and says what it said before about all others.
func wantRecordsFollow(t *testing.T, record string, root rootfs, changes map[string]string, before, after map[string]claim) {
	t.Helper()
	rehashed := 0
	for name, want := range before {
		got, listed := after[name]
		switch {
		case changes[name] == "deleted":
			// RECORD may name bytecode that is not there, if it gives no hash.
			if got != (claim{}) {
				t.Errorf("%s still describes the deleted %s", record, name)
			}
			continue
		case changes[name] == "modified" && want.sha256 != "":
			want = claim{root.files[name].content, strconv.FormatInt(root.files[name].size, 10)}
			rehashed++
		}
		if !listed || got != want {
			t.Errorf("%s: %s is %+v (listed: %t), want %+v", record, name, got, listed, want)
		}
	}
	for name := range after {
		if _, ok := before[name]; !ok && changes[name] != "added" {
			t.Errorf("%s gained %s", record, name)
		}
	}
	for name, change := range changes {
		f := root.files[name]
		if want := (claim{f.content, strconv.FormatInt(f.size, 10)}); change == "added" && f.mode.IsRegular() && after[name] != want {
			t.Errorf("%s: the new %s is %+v, want %+v", record, name, after[name], want)
		}
	}
	if rehashed == 0 {
		t.Errorf("%s hashes none of the patched files", record)
	}
}

func readRecord(t *testing.T, root rootfs, name string) map[string]claim {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(root.read(t, name))).ReadAll()
	must(t, err)
	claims := map[string]claim{}
	for _, row := range rows {
		claims[path.Join(name, "../..", row[0])] = claim{recordHash(t, row[1]), row[2]}
	}
	return claims
}

// recordHash turns the wheel format's spelling of a SHA-256 into hex.
func recordHash(t *testing.T, text string) string {
	t.Helper()
	sum, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, "sha256="))
	must(t, err)
	return hex.EncodeToString(sum)
}

func readCondaMeta(t *testing.T, root rootfs, name string) map[string]claim {
	t.Helper()
	meta := decode[struct {
		Files     []string
		PathsData struct {
			Paths []struct {
				Path      string `json:"_path"`
				Installed string `json:"sha256_in_prefix"` // the one that conda doctor compares
				Size      int64  `json:"size_in_bytes"`
			}
		} `json:"paths_data"`
	}](t, root.read(t, name))
	claims := map[string]claim{}
	var described []string
	for _, p := range meta.PathsData.Paths {
		claims[path.Join(name, "../..", p.Path)] = claim{p.Installed, strconv.FormatInt(p.Size, 10)}
		described = append(described, p.Path)
	}
	if !slices.Equal(slices.Sorted(slices.Values(meta.Files)), slices.Sorted(slices.Values(described))) {
		t.Errorf("%s: files and paths_data list different paths", name)
	}
	return claims
}

func (r rootfs) glob(pattern string) []string {
	var names []string
	for name := range r.files {
		if ok, _ := path.Match(pattern, name); ok {
			names = append(names, name)
		}
	}
	return names
}

func (r rootfs) only(t *testing.T, pattern string) string {
	t.Helper()
	names := r.glob(pattern)
	if len(names) != 1 {
		t.Fatalf("%s matches %q, want one file", pattern, names)
	}
	return names[0]
}
