package patch_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func TestAllBytecodeThatCouldHideAChangeGoesAndNoOther(t *testing.T) {
	stale := []string{
		site + "/torch/__pycache__/_guards.cpython-312.pyc",
		site + "/torch/__pycache__/_guards.cpython-311.pyc",
		site + "/torch/__pycache__/_guards.cpython-312.opt-2.pyc",
		site + "/torch/__pycache__/_guards.pypy310.pyc",
		site + "/torch/_guards.pyc",
		site + "/torch/_dynamo/variables/__pycache__/torch.cpython-312.pyc",
		"var/pycache/" + site + "/torch/_guards.cpython-312.pyc",
		"var/pycache/opt/venv/lib64/python3.12/site-packages/torch/_guards.cpython-312.pyc",
		"app/__pycache__/alias.cpython-312.pyc",
	}
	fresh := []string{
		site + "/torch/__pycache__/_guards_extra.cpython-312.pyc",
		site + "/torch/__pycache__/_guards.v2.cpython-312.pyc",
		site + "/torch/_dynamo/variables/__pycache__/torch_function.cpython-312.pyc",
		site + "/torch_npu/utils/__pycache__/_guards.cpython-312.pyc",
		"var/pycache/" + site + "/torch_npu/_guards.cpython-312.pyc",
	}
	list := append(testimage.Torch(site), symlink("opt/venv/lib64", "lib"), symlink("app/alias.py", "/"+site+"/torch/_guards.py"))
	for _, name := range slices.Concat(stale, fresh) {
		list = append(list, file(name, "\x00"))
	}
	_, report := apply(t, patcher(), testimage.Image(list))
	wantSame(t, "removed", changed(report, "bytecode"), stale)
}

// install returns a conda environment with one package, as conda would write it.
func install(files map[string]string, indent string) entries {
	list := testimage.Distribution(site, "pkg", "1.0", files)
	var names []string
	var paths []map[string]any
	for _, e := range list {
		name, sum := strings.TrimPrefix(e.Name, "opt/venv/"), fmt.Sprintf("%x", sha256.Sum256([]byte(e.Content)))
		names = append(names, name)
		paths = append(paths, map[string]any{"_path": name, "path_type": "hardlink", "sha256": sum, "sha256_in_prefix": sum, "size_in_bytes": len(e.Content)})
	}
	record := must(json.MarshalIndent(map[string]any{"files": names, "paths_data": map[string]any{"paths": paths}, "name": "pkg"}, "", indent))
	return append(list, file("opt/venv/conda-meta/pkg-1.0-0.json", string(record)))
}

func TestRecordsEndUpAsIfTheNewFilesHadBeenInstalled(t *testing.T) {
	testtool.Property(t, func(rt *rapid.T) {
		before := map[string]string{"pkg/__init__.py": "x = 0\n"}
		after := map[string]string{"pkg/__init__.py": "x = 1\n"}
		diff := []string{diffOf("pkg/__init__.py", "x = 0\n", "x = 1\n")}
		for _, stem := range []string{"A", "B", "z"} { // first and last in the lists too
			name := "pkg/" + stem + ".py"
			old, now := rapid.SampledFrom([]string{"", "v = 1\n"}).Draw(rt, "old"), rapid.SampledFrom([]string{"", "v = 1\n", "v = 22\n"}).Draw(rt, "new")
			before[name], after[name] = old, now
			if bytecode := "pkg/__pycache__/" + stem + ".cpython-312.pyc"; old != "" {
				if before[bytecode] = "\x00"; old == now {
					after[bytecode] = "\x00"
				}
			}
			diff = append(diff, diffOf(name, old, now))
		}
		for _, files := range []map[string]string{before, after} {
			maps.DeleteFunc(files, func(_, content string) bool { return content == "" })
		}
		indent := rapid.SampledFrom([]string{"", "  "}).Draw(rt, "indent")
		img := testimage.Image(install(before, indent))
		patched, _ := apply(t, patcher(diffs(strings.Join(diff, ""))), img)
		const ours = "pkg-1.0.dist-info/.layerpatch/1-a.json"
		after[ours] = read(t, patched, site+"/"+ours)
		want := testimage.Image(install(after, indent))

		const record = site + "/pkg-1.0.dist-info/RECORD"
		wantSame(t, "RECORD", strings.SplitAfter(read(t, patched, record), "\n"), strings.SplitAfter(read(t, want, record), "\n"))

		// RECORD's rows may stand in another order, so its own hash is checked against the file.
		const meta = "opt/venv/conda-meta/pkg-1.0-0.json"
		wantMeta := strings.ReplaceAll(read(t, want, meta),
			fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, want, record)))), fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, patched, record)))))
		if got := read(t, patched, meta); !reflect.DeepEqual(parseConda(got), parseConda(wantMeta)) {
			rt.Fatalf("conda-meta is\n%s\nwant\n%s", got, wantMeta)
		}
	})
}

func parseConda(text string) any {
	var record struct {
		Name      string
		Files     []string
		PathsData struct{ Paths []map[string]any } `json:"paths_data"`
	}
	must(0, json.Unmarshal([]byte(text), &record))
	slices.Sort(record.Files)
	slices.SortFunc(record.PathsData.Paths, func(a, b map[string]any) int { return strings.Compare(a["_path"].(string), b["_path"].(string)) })
	return record
}
