package patch_test

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
)

// sources puts torch's code in a directory, with no metadata.
func sources(dir string) (list entries) {
	for name, content := range testimage.TorchFiles() {
		list = append(list, file(path.Join(dir, name), content))
	}
	return list
}

var uvTag = file("root/.cache/uv/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55")

// linked installs torch into a cache, and links each file into a site.
func linked(cache, site string, link func(name, target string) testimage.Entry) entries {
	list := testimage.Torch(cache)
	for _, e := range slices.Clone(list) {
		list = append(list, link(site+strings.TrimPrefix(e.Name, cache), "/"+e.Name))
	}
	if unpacked, _, isConda := strings.Cut(cache, "_3/"); isConda {
		list = append(list, file(unpacked+"_3/info/index.json", "{}"), file(unpacked+"_3/info/paths.json", "{}"))
	}
	list = append(list, uvTag)
	return list
}

func editable(files map[string]string) entries {
	return append(sources("src/pytorch"), testimage.Distribution(site, "torch", "2.11.0a0+git1", files)...)
}

func TestEveryInstallationIsFoundOnce(t *testing.T) {
	const conda = "opt/conda/lib/python3.12/site-packages"
	for name, c := range map[string]struct {
		layer  entries
		config v1.Config
		want   []string // the directories that hold a patched torch
	}{
		"several, of every kind": {
			layer: slices.Concat(testimage.Torch("usr/local/lib/python3.10/dist-packages"), testimage.Torch("home/ray/.venv/lib/python3.11/site-packages"), testimage.Torch("var/task")),
			want:  []string{"usr/local/lib/python3.10/dist-packages", "home/ray/.venv/lib/python3.11/site-packages", "var/task"},
		},
		"conda's two paths, and hard links from its cache": {
			layer: append(linked("opt/conda/pkgs/pytorch-2.10.0-cpu_3/lib/python3.12/site-packages", conda, hardlink), symlink("opt/conda/lib/python3.1", "python3.12")),
			want:  []string{conda},
		},
		"symbolic links from uv's cache": {
			layer: linked("root/.cache/uv/archive-v0/Xy12", site, symlink),
			want:  []string{site},
		},
		"one installation made of links to another": {
			layer: linked(conda, site, symlink),
			want:  []string{conda, site},
		},
		"lib linked to lib64": {
			layer: append(testimage.Torch("opt/app-root/lib64/python3.12/site-packages"), symlink("opt/app-root/lib", "lib64")),
			want:  []string{"opt/app-root/lib64/python3.12/site-packages"},
		},
		"a site that is a link": {
			layer: append(sources("data/packages"), symlink(site, "/data/packages")),
			want:  []string{"data/packages"},
		},
		"a package that is a link": {
			layer: append(sources("data"), symlink(site+"/torch", "/data/torch"), symlink(conda+"/torch", "/data/torch")),
			want:  []string{"data"},
		},
		"a venv that is named like a conda package": {layer: testimage.Torch("opt/pkgs/app-1.0-cpu/venv/site-packages"), want: []string{"opt/pkgs/app-1.0-cpu/venv/site-packages"}},
		"a copy without metadata":                   {layer: sources(site), want: []string{site}},
		"a .pth file": {
			layer: editable(map[string]string{"__editable__.torch.pth": "\ufeff# comment\r\nimport os\r\n/src/pytorch\r\n"}),
			want:  []string{"src/pytorch"},
		},
		"an .egg-link": {
			layer: append(sources("src/pytorch"), file(site+"/torch.egg-link", "/src/pytorch\n."), file("src/pytorch/torch.egg-info/PKG-INFO", "Version: 2.9\n")),
			want:  []string{"src/pytorch"},
		},
		"setuptools' finder": {
			layer: editable(map[string]string{"__editable___torch_2_11_finder.py": "MAPPING: dict[str, str] = {'torch': '/src/pytorch/torch'}\n"}),
			want:  []string{"src/pytorch"},
		},
		"a finder beside compiled files": {
			layer: editable(map[string]string{
				"_torch_editable.py":  "install({'torch': '/src/pytorch/torch/__init__.py', 'torch.nn': '/src/pytorch/torch/nn.py'}, {})\n",
				"torch/lib/libc10.so": "\x00",
			}),
			want: []string{"src/pytorch"},
		},
		"a finder that cannot be read": {
			layer: append(editable(map[string]string{"torch-editable.pth": "import _loader\n"}),
				file(site+"/torch-2.11.0a0+git1.dist-info/direct_url.json", `{"url": "file:///src/pytorch", "dir_info": {"editable": true}}`)),
			want: []string{"src/pytorch"},
		},
		"PYTHONPATH and the working directory": {
			layer:  slices.Concat(sources("app"), sources("app/vendor"), sources("libs"), sources("unused")),
			config: v1.Config{WorkingDir: "/app", Env: []string{"PYTHONPATH=/libs:vendor:/absent"}},
			want:   []string{"app", "app/vendor", "libs"},
		},
		"not a checkout, a subpackage or a script": {
			layer: slices.Concat(testimage.Torch(site), sources("opt/pytorch"), sources(site+"/keras/backend"),
				entries{file(site+"/keras/__init__.py", ""), file(conda+"/torch.py", ""), file(site+"/weights.pth", "PK\x00")}),
			want: []string{site},
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, report := apply(t, patcher(), must(mutate.Config(testimage.Image(c.layer), c.config)))
			var want []string
			for _, dir := range c.want {
				want = append(want, dir+"/torch/_guards.py", dir+"/torch/_dynamo/variables/torch.py")
			}
			wantSame(t, "patched", changed(report, "source"), want)
			if len(report.Outcomes) != len(want) || len(changed(report, "bytecode")) != len(want) {
				t.Errorf("%d outcomes, and bytecode %q", len(report.Outcomes), changed(report, "bytecode"))
			}
		})
	}
}

func TestWhatOnlyLooksLikeTorchIsMissing(t *testing.T) {
	for name, layers := range map[string][]entries{
		"a cache":              {testimage.Torch("root/.cache/uv/archive-v0/Xy12"), {uvTag}},
		"one that was removed": {testimage.Torch(site), {testimage.Whiteout(site + "/torch")}},
		"what pip left behind": {{file(site+"/torch/__pycache__/a.cpython-312.pyc", "")}},
	} {
		if _, report, err := patcher().Image(t.Context(), testimage.Image(layers...)); !errors.Is(err, patch.ErrMissing) || report.Changed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
