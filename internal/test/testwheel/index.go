package testwheel

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// An Index serves the files of a directory under /simple/ and /files/.
// A file is yanked if NAME.yanked lies beside it.
type Index struct {
	Dir string
	// Plain serves only HTML, and no METADATA beside the wheels, as old indexes do.
	Plain bool
}

func (x Index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := filepath.Join(x.Dir, filepath.Base(r.URL.Path))
	if project, isPage := strings.CutPrefix(r.URL.Path, "/simple/"); isPage {
		x.page(w, r, strings.TrimSuffix(project, "/"))
	} else if wheel, isMetadata := strings.CutSuffix(name, ".metadata"); !isMetadata {
		http.ServeFile(w, r, name)
	} else if archive, err := zip.OpenReader(wheel); err == nil {
		defer archive.Close()
		found, _ := fs.Glob(archive, "*.dist-info/METADATA")
		text, _ := fs.ReadFile(archive, found[0])
		_, _ = w.Write(text)
	}
}

func (x Index) page(w http.ResponseWriter, r *http.Request, project string) {
	entries, _ := os.ReadDir(x.Dir)
	var files []map[string]any
	var html strings.Builder
	for _, e := range entries {
		if name, _, _ := strings.Cut(e.Name(), "-"); pyspec.Normalize(name) != project || strings.HasSuffix(e.Name(), ".yanked") {
			continue
		}
		content, _ := os.ReadFile(filepath.Join(x.Dir, e.Name()))
		_, absent := os.Stat(filepath.Join(x.Dir, e.Name()+".yanked"))
		sum, url := fmt.Sprintf("%x", sha256.Sum256(content)), "../../files/"+strings.ReplaceAll(e.Name(), "+", "%2B")
		files = append(files, map[string]any{"filename": e.Name(), "url": url, "hashes": map[string]string{"sha256": sum}, "yanked": absent == nil, "core-metadata": true})
		fmt.Fprintf(&html, "<a href=\"%s#sha256=%s\" %s>%s</a><br>\n", url, sum, map[bool]string{true: "data-yanked"}[absent == nil], e.Name())
	}
	switch {
	case files == nil:
		http.NotFound(w, r)
	case x.Plain || !strings.Contains(r.Header.Get("Accept"), "json"):
		fmt.Fprintf(w, "<!DOCTYPE html>\n<html><body>\n%s</body></html>\n", &html)
	default:
		w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
		_ = json.NewEncoder(w).Encode(map[string]any{"meta": map[string]string{"api-version": "1.0"}, "name": project, "files": files})
	}
}
