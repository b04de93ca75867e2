package mirror

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/store"
)

// The single values of a config. Each checks itself as it is read, so that its error has its line.

type formatVersion struct{}

func (*formatVersion) UnmarshalText(text []byte) error {
	if string(text) != "1" {
		return fmt.Errorf("this layerpatch reads version 1, not %q", text)
	}
	return nil
}

type repository struct {
	name.Repository
	implied bool // it names no registry, and so is on Docker Hub
}

// repositoryPattern is from the distribution specification. The name package takes more than registries do.
var repositoryPattern = regexp.MustCompile(`^[a-z0-9]+((\.|_|__|-+|/)[a-z0-9]+)*$`)

var (
	// login matches USER:PASSWORD@HOST/ outside a comment.
	login          = regexp.MustCompile(`(?m)^[^#\n]*:\S+@[\w.-]+(:\d+)?/`)
	errCredentials = errors.New("credentials do not belong in a config; use docker login, --authfile or the environment")
)

// UnmarshalText never repeats the text, since people put passwords into addresses.
func (r *repository) UnmarshalText(text []byte) (err error) {
	s := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(string(text)), "docker://"), "/")
	if strings.Contains(s, "@") && !strings.Contains(s, "@sha256:") {
		return errCredentials
	}
	host, path, _ := strings.Cut(s, "/")
	if r.implied = path == "" || !strings.ContainsAny(host, ".:") && host != "localhost"; !r.implied {
		s = strings.ToLower(host) + "/" + path
	}
	if r.Repository, err = name.NewRepository(s); err != nil || !repositoryPattern.MatchString(r.RepositoryStr()) {
		return errors.New(`want REGISTRY/NAME in lower case, with no scheme, tag or digest; tags go under "tags"`)
	}
	return nil
}

func (r repository) tag(tag string) store.Ref {
	return store.Ref{Transport: store.Registry, Name: r.Tag(tag)}
}

func (r repository) digest(digest v1.Hash) store.Ref {
	return store.Ref{Transport: store.Registry, Name: r.Digest(digest.String())}
}

type platform struct{ v1.Platform }

func (p *platform) UnmarshalText(text []byte) (err error) {
	p.Platform, err = manifest.ParsePlatform(string(text))
	return err
}

// A format is the family of media types that results get. The zero value keeps the source's.
type format struct{ oci bool }

func (f *format) UnmarshalText(text []byte) error {
	if f.oci = strings.EqualFold(strings.TrimSpace(string(text)), "oci"); !f.oci {
		return fmt.Errorf("the only format is oci, not %q; without the key, an image keeps its media types", text)
	}
	return nil
}

type tagName string

func (t *tagName) UnmarshalText(text []byte) error {
	*t = tagName(text)
	return descriptor.CheckTag(string(text))
}

const placeholder = "{{tag}}"

// A template names a destination tag after its source's. The zero value keeps the name.
type template struct {
	prefix, suffix string
	fixed          bool // the prefix is all of it
}

var placeholderPattern = regexp.MustCompile(`\{\{\s*tag\s*\}\}`)

func (t *template) UnmarshalText(text []byte) error {
	prefix, suffix, found := strings.Cut(placeholderPattern.ReplaceAllString(string(text), placeholder), placeholder)
	*t = template{prefix, suffix, !found}
	if descriptor.CheckTag(t.expand("1")) != nil {
		return fmt.Errorf("%q does not make a tag: want letters, digits and _.- around one %s, as in '%[2]s-patched'", text, placeholder)
	}
	return nil
}

func (t template) expand(tag string) string {
	if t.fixed {
		return t.prefix
	}
	return t.prefix + tag + t.suffix
}

// invert reports whether the template can make a tag and, unless it is fixed, from which.
func (t template) invert(tag string) (source string, ok bool) {
	source = strings.TrimSuffix(strings.TrimPrefix(tag, t.prefix), t.suffix)
	return source, t.expand(source) == tag
}
