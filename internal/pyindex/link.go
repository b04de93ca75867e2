package pyindex

import (
	"cmp"
	"crypto"
	_ "crypto/md5" // old indexes state no other hash
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/wheel"
)

// A Link is a wheel that can be fetched.
type Link struct {
	wheel.Name
	// Hash is what the file must have. It is zero if nobody stated one.
	Hash Hash
	// Python is the versions of Python that an index says the wheel is for.
	Python pyspec.Range
	Yanked bool
	// Path is that of a file on this machine. It is empty for a URL.
	Path string

	// Private says that the URL has directories from a URL that the user gave. One of them may be a token.
	Private bool
	// Sought says that a wheel which is not at Path is to be looked for in the indexes, by its name and hash.
	Sought bool

	url         *url.URL
	hasMetadata bool // the index serves the wheel's METADATA beside it (PEP 658)
}

// A Hash is a file's digest.
type Hash struct{ Algorithm, Hex string }

func (h Hash) String() string { return h.Algorithm + ":" + h.Hex }

var algorithms = map[string]crypto.Hash{
	"md5": crypto.MD5, "sha1": crypto.SHA1, "sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

// ParseHash checks a digest in hexadecimal.
func ParseHash(algorithm, digest string) (Hash, error) {
	h := Hash{strings.ToLower(algorithm), strings.ToLower(digest)}
	sum, err := hex.DecodeString(digest)
	if known, ok := algorithms[h.Algorithm]; !ok || err != nil || len(sum) != known.Size() {
		return Hash{}, fmt.Errorf("%q is not a hash such as sha256 with 64 hexadecimal digits", h)
	}
	return h, nil
}

// BestHash picks from the digests of one file, by algorithm. It prefers SHA-256, which the cache goes by.
func BestHash(digests map[string]string) Hash {
	for _, algorithm := range []string{"sha256", "sha512", "sha384", "sha224", "sha1", "md5"} {
		if h, err := ParseHash(algorithm, digests[algorithm]); err == nil {
			return h
		}
	}
	return Hash{}
}

// IsStrong reports whether the hash can stand for the file: MD5 and SHA-1 only detect accidents.
func (h Hash) IsStrong() bool { return len(h.Hex) >= 2*crypto.SHA256.Size() }

// IsURL tells a URL from a path.
func IsURL(location string) bool {
	return strings.Contains(location, "://") || strings.HasPrefix(location, "file:")
}

// parseLocation reads a URL, or a path that is relative to dir. A file: URL gives a path.
func parseLocation(location, dir string) (u *url.URL, file string, err error) {
	if !IsURL(location) {
		u, file = &url.URL{}, location
	} else if u, err = url.Parse(location); err != nil {
		return nil, "", errors.New("a URL is malformed; in a password, write characters such as / and # as %2F and %23")
	} else if u.Scheme == "file" {
		file = filepath.FromSlash(cmp.Or(u.Path, u.Opaque))
		if len(file) > 1 && filepath.VolumeName(file[1:]) != "" { // file:///C:/wheels
			file = file[1:]
		}
	} else if u.Scheme != "http" && u.Scheme != "https" {
		return nil, "", fmt.Errorf("a URL starts with https://, http:// or file://, not %s://", u.Scheme)
	}
	if file != "" && !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	return u, file, nil
}

// NewLink returns the wheel at a URL, which may end in #sha256=…, or at a path
// from dir. The wheel is called name, or if that is empty what the location ends in.
func NewLink(location, dir, name string) (Link, error) {
	u, file, err := parseLocation(location, dir)
	if err != nil {
		return Link{}, err
	}
	l := Link{Path: file, url: u}
	if l.Name, err = wheel.ParseName(cmp.Or(name, path.Base(cmp.Or(filepath.ToSlash(file), u.Path)))); err != nil {
		return l, err
	}
	for field := range strings.SplitSeq(u.Fragment, "&") {
		if algorithm, digest, _ := strings.Cut(field, "="); algorithms[algorithm] != 0 {
			if l.Hash, err = ParseHash(algorithm, digest); err != nil {
				return l, fmt.Errorf("%s: %w", l.File, err)
			}
		}
	}
	return l, nil
}

// directories returns the names in a URL's path, but for a wheel's and for the usual end of an index.
func directories(u *url.URL) []string {
	return slices.DeleteFunc(strings.Split(u.Path, "/"), func(name string) bool {
		return name == "" || name == "simple" || strings.HasSuffix(name, ".whl")
	})
}

// Given marks a link whose location the user wrote.
func (l Link) Given() Link {
	l.Private = l.Path == "" && len(directories(l.url)) > 0
	return l
}

// URL returns where the wheel is, without a login or a query, which may be a
// signature. For a file on this machine it has only the file's name.
func (l Link) URL() string {
	if l.Path != "" {
		return (&url.URL{Scheme: "file", Path: "/" + l.File}).String()
	}
	return (&url.URL{Scheme: l.url.Scheme, Host: l.url.Host, Path: l.url.Path, RawPath: l.url.RawPath}).String()
}
