package reghttp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	tagsPerPage = 1000 // the most that ECR accepts
	maxTags     = 1_000_000
	// maxTagPageSize is large because Google's registries describe every manifest in one page.
	maxTagPageSize = 64 << 20
)

// Tags returns all tags, sorted.
func (r *Repository) Tags(ctx context.Context) ([]string, error) {
	tags := map[string]bool{}
	visited := map[string]bool{}
	for page := r.tagPage(""); page != nil; {
		if visited[page.String()] {
			return nil, fmt.Errorf("tags of %s: the pages go round in a circle", r.name)
		}
		visited[page.String()] = true
		req := request{method: http.MethodGet, url: page, want: []int{http.StatusOK}}
		err := r.do(ctx, req, func(resp *http.Response) (err error) {
			page, err = r.readTags(resp, tags)
			return err
		})
		if err != nil {
			return nil, about(err, "tags of "+r.name.Name())
		}
		if len(tags) > maxTags || len(visited) > maxTags/10 {
			return nil, fmt.Errorf("%s has more than the limit of %d tags or %d pages of them", r.name, maxTags, maxTags/10)
		}
	}
	return slices.Sorted(maps.Keys(tags)), nil
}

func (r *Repository) tagPage(after string) *url.URL {
	query := url.Values{"n": {strconv.Itoa(tagsPerPage)}}
	if after != "" {
		query.Set("last", after)
	}
	return r.url("tags/list", query)
}

// readTags adds a page to tags, and returns the next page or nil.
func (r *Repository) readTags(resp *http.Response, tags map[string]bool) (*url.URL, error) {
	data, err := readAll(resp, maxTagPageSize)
	if err != nil {
		return nil, err
	}
	var page struct{ Tags []string }
	if err := json.Unmarshal(data, &page); err != nil {
		return nil, transient(fmt.Errorf("not a list of tags: %w", err), triesCorrupt)
	}
	known := len(tags)
	for _, tag := range page.Tags {
		// Nexus lists null, which is read as "", and Artifactory lists digests such as "sha256:…".
		if tag != "" && !strings.Contains(tag, ":") {
			tags[tag] = true
		}
	}
	next, err := nextPage(resp)
	if next == nil && err == nil && len(page.Tags) == tagsPerPage && len(tags) > known { // the Link header is optional
		next = r.tagPage(page.Tags[tagsPerPage-1])
	}
	return next, err
}

var nextLink = regexp.MustCompile(`<([^>]*)>[^,]*;\s*rel="?next\b`)

// nextPage returns the address in a response's Link header, or nil.
func nextPage(resp *http.Response) (*url.URL, error) {
	link := nextLink.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ","))
	if link == nil {
		return nil, nil
	}
	next, err := resp.Request.URL.Parse(link[1])
	if err != nil { // not wrapped, as it quotes the address
		return nil, fmt.Errorf("%s sent an invalid link to the next page", resp.Request.URL.Host)
	}
	return next, nil
}
