package place_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// Allocated bytes stand in for time, which a busy machine would distort.
func TestWorkFollowsTheInput(t *testing.T) {
	repeat := func(n int, format string) (names []string) {
		for i := range n {
			names = append(names, fmt.Sprintf(format, i))
		}
		return names
	}
	filesOf := func(names []string) files {
		content := files{}
		for _, name := range names {
			content[name] = one
		}
		return content
	}
	copies := func(sites []string) (image entries) {
		for _, site := range sites {
			image = append(image, installed(site, "serve", files{"config.py": one})...)
		}
		return image
	}
	const venv = "envs/%d/lib/python3.12/site-packages"
	for name, build := range map[string]func(n int) trial{
		"files of a package": func(n int) trial {
			return trial{image: installed(site, "serve", filesOf(repeat(n, "m%d.py"))), diff: edits(repeat(n, "libs/a/serve/m%d.py")...) + adds(repeat(n, "libs/a/serve/new%d.py")...)}
		},
		"files of an application": func(n int) trial {
			return trial{image: loose(filesOf(repeat(n, "srv/d%d/m.py"))), diff: edits(repeat(n, "d%d/m.py")...)}
		},
		"files that are not installed": func(n int) trial {
			content := filesOf(repeat(n, "d%d/utils.py"))
			return trial{
				image: installed(site, "serve", content),
				diff:  edits("serve/d0/utils.py") + each("x = 1\n", "x = 2\n", repeat(n, "deploy/e%d/utils.py")) + adds(repeat(n, "other/e%d/new.py")...),
			}
		},
		"copies of a package": func(n int) trial { return trial{image: copies(repeat(n, venv)), diff: edits("serve/config.py")} },
		"the same, for a rule that names it": func(n int) trial {
			return trial{image: copies(repeat(n, venv)), pkg: "serve", diff: edits("serve/config.py", "deploy/run.py")}
		},
		"the same, each named in the diff": func(n int) trial {
			return trial{image: copies(repeat(n, venv)), diff: edits(repeat(n, venv+"/serve/config.py")...)}
		},
		"the same, on a base with another Python": func(n int) trial {
			return trial{image: copies(repeat(n, venv)), diff: edits(repeat(n, strings.Replace(venv, "3.12", "3.11", 1)+"/serve/config.py")...)}
		},
		"a site for each package": func(n int) (c trial) {
			for i := range n {
				c.image = append(c.image, installed(fmt.Sprintf("runfiles/%d/site-packages", i), fmt.Sprint("p", i), files{"m.py": one})...)
			}
			c.diff = edits(repeat(n, "p%d/m.py")...)
			return c
		},
	} {
		allocated := func(n int) float64 {
			c := build(n)
			img := testimage.Image(c.image)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if _, _, err := c.patch(t, img); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		if small, large := allocated(60), allocated(600); large > 13*small {
			t.Errorf("%s: ten times the input allocates %.0f times as much", name, large/small)
		}
	}
}
