package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/layerpatch/layerpatch/internal/engine"
	"github.com/layerpatch/layerpatch/internal/ocifile"
)

// A Transport is a kind of place where an image lives, spelled as its prefix.
type Transport string

// The transports, as in skopeo.
const (
	Registry      Transport = "docker"
	Layout                  = Transport(ocifile.Layout)
	OCIArchive              = Transport(ocifile.OCIArchive)
	DockerArchive           = Transport(ocifile.DockerArchive)
	Engine        Transport = engine.Prefix
)

// Pipe is the path of an archive on standard input or output.
const Pipe = ocifile.Pipe

// A Ref names an image.
type Ref struct {
	Transport Transport
	// Name is the image in a registry.
	Name name.Reference
	// Path is the directory or file of a layout or an archive, or the repository in an engine.
	Path string
	// Tag picks an image in Path, by name or as "@DIGEST". It may be empty.
	Tag string
}

// ParseRef parses REGISTRY/NAME:TAG or @DIGEST (docker:// is optional),
// oci:DIR[:TAG], oci-archive:FILE[:TAG], docker-archive:FILE[:NAME] or docker-daemon:NAME[:TAG].
func ParseRef(s string) (Ref, error) {
	prefix, rest, _ := strings.Cut(s, ":")
	switch transport := Transport(prefix); transport {
	case Layout, OCIArchive, DockerArchive:
		return parseFileRef(transport, rest)
	case Engine:
		return parseEngineRef(rest)
	default: // the colon is that of a port, a tag or docker://
	}
	if err := checkForSlip(s); err != nil {
		return Ref{}, err
	}
	parsed, err := name.ParseReference(strings.TrimPrefix(s, "docker://"))
	if err != nil {
		return Ref{}, errors.New("not an image name: want REGISTRY/NAME:TAG in lower case, oci:DIR, oci-archive:FILE or docker-archive:FILE")
	}
	return Ref{Transport: Registry, Name: parsed}, nil
}

// archiveName matches "app.tar" and "build/app.tgz:1", but not "registry.example/app.tar".
var archiveName = regexp.MustCompile(`(?i)^([^./:]+/([^:]*/)?)?[^/:]*\.(tar|tgz|tar\.gz)(:[^/]*)?$`)

// checkForSlip refuses what was not meant for a registry but would pass for a name
// on Docker Hub, such as "out.tar". No error repeats s, which may hold a password.
func checkForSlip(s string) error {
	if prefix, _, ok := strings.Cut(s, ":"); ok {
		switch prefix {
		case "containers-storage":
			return errors.New("the storage of Podman is not supported: set DOCKER_HOST to Podman's socket, and use docker-daemon:NAME:TAG")
		case "atomic", "dir", "ostree", "sif", "tarball":
			return errors.New("this transport is not supported for an image: use REGISTRY/NAME:TAG, oci:DIR, oci-archive:FILE or docker-archive:FILE")
		}
	}
	if strings.IndexAny(s, "/.~") == 0 || archiveName.MatchString(s) && !strings.HasPrefix(s, "localhost/") {
		return errors.New("this looks like a path: write oci:DIR, oci-archive:FILE or docker-archive:FILE, or REGISTRY/NAME:TAG for a registry")
	}
	return nil
}

func parseFileRef(transport Transport, s string) (Ref, error) {
	volume := filepath.VolumeName(s) // the colon of C:\ starts no tag
	s = s[len(volume):]
	path, tag, _ := strings.Cut(s, ":")
	if before, ok := strings.CutSuffix(path, "@sha256"); ok {
		path, tag = before, s[len(before):]
	}
	if path == "" || path == Pipe && transport == Layout {
		return Ref{}, fmt.Errorf("%s: needs a path", transport)
	}
	return Ref{Transport: transport, Path: volume + path, Tag: tag}, nil
}

// String spells the reference so that ParseRef accepts it.
func (r Ref) String() string {
	if r.Transport == Registry {
		return r.Name.String()
	}
	s := string(r.Transport) + ":" + r.Path
	if r.Tag != "" && !strings.HasPrefix(r.Tag, "@") {
		s += ":"
	}
	return s + r.Tag
}

func (r Ref) file() ocifile.Ref {
	return ocifile.Ref{Form: ocifile.Form(r.Transport), Path: r.Path, Tag: r.Tag}
}

// identifier returns the reference's tag, or else its digest and true.
func (r Ref) identifier() (id string, pinned bool) {
	if r.Transport != Registry {
		return strings.CutPrefix(r.Tag, "@")
	}
	_, pinned = r.Name.(name.Digest)
	return r.Name.Identifier(), pinned
}

// withTag spells the reference with another tag, or with none.
func (r Ref) withTag(tag string) string {
	if r.Transport != Registry {
		r.Tag = tag
		return r.String()
	}
	return strings.TrimSuffix(r.Name.Context().Name()+":"+tag, ":")
}

// holdsForeignLayers reports whether a destination gets the bytes of foreign layers.
// An archive does, as it is for machines without a network, and so does an engine, which fetches nothing in a load.
func (r Ref) holdsForeignLayers() bool { return r.Transport != Registry && r.Transport != Layout }

// samePlace reports whether two references are in one repository or file.
func (r Ref) samePlace(other Ref) bool {
	if r.Transport != other.Transport || r.Path == Pipe {
		return false
	}
	if r.Transport == Registry {
		return r.Name.Context().Name() == other.Name.Context().Name()
	}
	if r.Transport == Engine {
		return r.Path == other.Path
	}
	a, errA := os.Stat(r.Path)
	b, errB := os.Stat(other.Path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
