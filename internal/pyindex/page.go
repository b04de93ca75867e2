package pyindex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/html"

	"github.com/layerpatch/layerpatch/internal/pyspec"
)

// A listed is one file of a page, as the JSON form has it.
type listed struct {
	Filename string            `json:"filename"`
	URL      string            `json:"url"`
	Hashes   map[string]string `json:"hashes"`
	Python   string            `json:"requires-python"`
	// These are absent or false, or else true or some detail.
	Yanked      any `json:"yanked"`
	Metadata    any `json:"core-metadata"`
	OldMetadata any `json:"dist-info-metadata"`
}

func isSet(value any) bool { return value != nil && value != false }

// parsePage returns the wheels on a page that was read from base.
func parsePage(page []byte, isJSON bool, base *url.URL) ([]Link, error) {
	var form struct {
		Meta struct {
			Version string `json:"api-version"`
		} `json:"meta"`
		Files []listed `json:"files"`
	}
	root := base
	if !isJSON {
		form.Files, root = parseHTML(page, base)
	} else if err := json.Unmarshal(page, &form); err != nil {
		return nil, fmt.Errorf("the index's page is not valid: %w", err)
	} else if major, _, _ := strings.Cut(form.Meta.Version, "."); cmp.Or(major, "1") != "1" {
		return nil, fmt.Errorf("the index speaks version %q of the simple API, and only 1.x is known", form.Meta.Version)
	}
	var links []Link
	for _, file := range form.Files {
		u, err := root.Parse(file.URL)
		if err != nil || u.Scheme == "file" && base.Scheme != "file" { // a server has no say over this machine's files
			continue
		}
		inherit(base, u)
		l, err := NewLink(u.String(), "", file.Filename)
		if err != nil { // such as an sdist
			continue
		}
		l.Hash = cmp.Or(BestHash(file.Hashes), l.Hash)
		l.Python, _ = pyspec.ParseRange(file.Python) // pip ignores an invalid one too
		l.Yanked, l.hasMetadata = isSet(file.Yanked), isSet(file.Metadata) || isSet(file.OldMetadata)
		links = append(links, l)
	}
	return links, nil
}

// parseHTML returns a page's anchors, and the URL that they are relative to.
func parseHTML(page []byte, base *url.URL) ([]listed, *url.URL) {
	var files []listed
	for tokens := html.NewTokenizer(bytes.NewReader(page)); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		var file listed
		for _, attr := range token.Attr {
			switch attr.Key {
			case "href":
				file.URL = strings.TrimSpace(attr.Val)
			case "data-requires-python":
				file.Python = attr.Val
			case "data-yanked":
				file.Yanked = true
			case "data-core-metadata", "data-dist-info-metadata":
				file.Metadata = attr.Val != "false"
			}
		}
		if file.URL != "" && token.Data == "a" {
			files = append(files, file)
		} else if u, err := base.Parse(file.URL); err == nil && token.Data == "base" {
			base = u
		}
	}
	return files, base
}
