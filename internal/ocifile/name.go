package ocifile

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// The annotations that name an image in index.json. Docker and containerd put
// the whole name in the second and only its tag in the first.
const (
	refNameAnnotation   = "org.opencontainers.image.ref.name"
	imageNameAnnotation = "io.containerd.image.name"
)

// dockerName spells a name in full, as Docker does: "app" is "docker.io/library/app:latest".
func dockerName(s string) (repository, tag string, err error) {
	parsed, err := name.NewTag(s)
	if err != nil {
		return "", "", fmt.Errorf("%q is not a name that Docker accepts: want NAME:TAG, with NAME in lower case", s)
	}
	registry := parsed.RegistryStr()
	if registry == name.DefaultRegistry {
		registry = "docker.io"
	}
	return registry + "/" + parsed.RepositoryStr(), parsed.TagStr(), nil
}

// fullDockerName is dockerName in one piece, or s itself if it is no such name.
func fullDockerName(s string) string {
	repository, tag, err := dockerName(s)
	if err != nil {
		return s
	}
	return repository + ":" + tag
}

// refNamePattern is the image specification's grammar for ref.name, widened to
// every tag that a registry accepts.
var refNamePattern = regexp.MustCompile(`^\w[\w.:@+/-]*$`)

// annotationsFor returns the annotations that give an image one of a
// destination's tags: ref.Tag itself, or a plain tag to go beside it.
func annotationsFor(ref Ref, tag string) (map[string]string, error) {
	switch {
	case tag == "":
		return nil, nil
	case ref.Form == DockerArchive && ref.Tag == "":
		return nil, fmt.Errorf("tag %q needs a repository: write to %s:%s:NAME", tag, ref.Form, ref.Path)
	case ref.Form == DockerArchive:
		return dockerAnnotations(ref.Tag, tag)
	case !refNamePattern.MatchString(tag):
		return nil, fmt.Errorf("%q is not a name that an OCI layout accepts", tag)
	}
	if colon := strings.LastIndex(ref.Tag, ":"); tag != ref.Tag && colon > strings.LastIndex(ref.Tag, "/") {
		tag = ref.Tag[:colon+1] + tag
	}
	return map[string]string{refNameAnnotation: tag}, nil
}

func dockerAnnotations(image, extraTag string) (map[string]string, error) {
	repository, tag, err := dockerName(image)
	if err == nil && extraTag != image {
		repository, tag, err = dockerName(repository + ":" + extraTag)
	}
	if err != nil {
		return nil, err
	}
	return map[string]string{imageNameAnnotation: repository + ":" + tag, refNameAnnotation: tag}, nil
}
