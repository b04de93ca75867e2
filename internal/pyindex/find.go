package pyindex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/usertext"
)

// MaxPageSize bounds the page of one project.
const MaxPageSize = 128 << 20

// Find returns a project's wheels in all sources, which pip too treats as one.
func (c *Client) Find(ctx context.Context, project string) ([]Link, error) {
	w, err := c.setup()
	if err != nil {
		return nil, err
	}
	sources := w.opts.FindLinks
	if !w.opts.NoIndex {
		sources = slices.Concat(sources, []string{w.opts.IndexURL}, w.opts.ExtraIndexURLs)
	}
	var found []Link
	for i, source := range sources {
		below := project + "/"
		if i < len(w.opts.FindLinks) {
			below = ""
		}
		links, err := c.pages.get(ctx, source+"\x00"+below, func() ([]Link, error) { return w.list(ctx, source, below) })
		if err != nil {
			return nil, fmt.Errorf("looking for %s: %w", project, err)
		}
		for _, l := range links {
			if l.Project == project {
				found = append(found, l)
			}
		}
	}
	return found, nil
}

// list returns the wheels of a page of links or, given a project's directory, of an index.
func (w *web) list(ctx context.Context, source, below string) (links []Link, err error) {
	u, file, err := parseLocation(source, "")
	if err != nil {
		return nil, err
	}
	if file != "" {
		if _, err := os.Stat(file); err != nil {
			// This may be a URL that lacks its scheme, so only its host is shown.
			shown := file[strings.LastIndex(file, "@")+1:]
			if host, _, hasPath := strings.Cut(shown, "/"); hasPath && strings.ContainsAny(strings.Trim(host, "."), ".:") {
				shown = host + "/…"
			}
			return nil, fmt.Errorf("%s is neither a directory nor a URL that starts with https://", shown)
		}
		if links, err = listLocal(filepath.Join(file, below)); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return links, err
	}
	given := directories(u)
	if below != "" {
		u.Path = cmp.Or(u.Path, "/") // or JoinPath gives a relative path
		u = u.JoinPath(below)
	}
	accept := http.Header{"Accept": {"application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"}}
	err = w.get(ctx, u, accept, func(resp *http.Response) error {
		page, err := readAll(resp.Body, MaxPageSize)
		if err != nil {
			return err
		}
		if links, err = parsePage(page, strings.Contains(resp.Header.Get("Content-Type"), "json"), resp.Request.URL); err != nil {
			return finalError{err}
		}
		return nil
	})
	// An index on S3, such as PyTorch's, answers 403 for a project that it lacks.
	if below != "" && (hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusForbidden) && u.User == nil && w.login(u) == nil) {
		return nil, nil
	}
	for i, l := range links {
		links[i].Private = slices.ContainsFunc(directories(l.url), func(name string) bool { return slices.Contains(given, name) })
	}
	return links, err
}

// listLocal reads a page, or a directory: its index.html, or without one its wheels.
func listLocal(name string) ([]Link, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	if ext := filepath.Ext(name); ext == ".html" || ext == ".htm" {
		page, err := usertext.ReadFile(name, MaxPageSize)
		if err != nil {
			return nil, err
		}
		return parsePage(page, false, &url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(name), "/")})
	}
	entries, err := os.ReadDir(name)
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "index.html" }) {
		return listLocal(filepath.Join(name, "index.html"))
	}
	var links []Link
	for _, e := range entries {
		if l, err := NewLink(e.Name(), name, ""); err == nil {
			links = append(links, l)
		}
	}
	return links, err
}
