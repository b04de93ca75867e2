package uv

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// An index serves a catalog's pages (PEP 691) and metadata (PEP 658), but no wheel.
type index struct {
	*http.ServeMux
	// root is unguessable, since other users of this machine can reach the port.
	root    string
	catalog Catalog
}

// newIndex returns an index that calls fail when the catalog does.
func newIndex(catalog Catalog, fail func(error)) *index {
	x := &index{ServeMux: http.NewServeMux(), root: "/" + rand.Text() + "/", catalog: catalog}
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) error{
		"{project}/{$}":              x.page,
		"{project}/{version}/{file}": x.metadata,
	} {
		x.HandleFunc("GET "+x.root+pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil && r.Context().Err() == nil { // uv drops what it asked for in advance
				fail(err)
			}
		})
	}
	return x
}

func (x *index) page(w http.ResponseWriter, r *http.Request) error {
	project := r.PathValue("project")
	releases, err := x.catalog.Releases(r.Context(), project)
	if err != nil {
		return err
	}
	files := []map[string]any{}
	for _, release := range releases {
		name := fmt.Sprintf("%s-%s-py3-none-any.whl", strings.ReplaceAll(project, "-", "_"), release.Version)
		files = append(files, map[string]any{
			"filename": name, "url": release.Version.String() + "/" + name, "hashes": struct{}{}, "yanked": release.Yanked, "core-metadata": true,
		})
	}
	w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
	_ = json.NewEncoder(w).Encode(map[string]any{"meta": map[string]string{"api-version": "1.0"}, "name": project, "files": files}) // uv reports a cut answer
	return nil
}

func (x *index) metadata(w http.ResponseWriter, r *http.Request) error {
	version, err := pyspec.ParseVersion(r.PathValue("version"))
	if err != nil {
		return err
	}
	requires, err := x.catalog.Requires(r.Context(), r.PathValue("project"), version)
	if err != nil && !errors.Is(err, ErrUnusable) {
		return err
	}
	fmt.Fprintf(w, "Metadata-Version: 2.3\nName: %s\nVersion: %s\n", r.PathValue("project"), version)
	if err != nil {
		fmt.Fprintln(w, "Requires-Dist: what-does-not-fit-the-image") // which has no release
	}
	for _, extra := range slices.Sorted(maps.Keys(requires)) {
		marker := ""
		if extra != "" {
			marker = fmt.Sprintf("; extra == %q", extra)
			fmt.Fprintf(w, "Provides-Extra: %s\n", extra)
		}
		for _, requirement := range requires[extra] {
			fmt.Fprintf(w, "Requires-Dist: %s%s\n", requirement, marker)
		}
	}
	return nil
}
