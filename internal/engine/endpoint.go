package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/docker/cli/cli/connhelper"
	"github.com/moby/moby/client"

	"github.com/layerpatch/layerpatch/internal/access"
	"github.com/layerpatch/layerpatch/internal/manifest"
)

// An endpoint is where an engine listens.
type endpoint struct {
	host   string
	origin string // the setting that says so, for messages
	tlsDir string // of a context; without one, $DOCKER_CERT_PATH counts
}

// findEndpoint takes the first of $DOCKER_HOST, $DOCKER_CONTEXT, the current context and the default socket.
func findEndpoint() (endpoint, error) {
	if host := os.Getenv(client.EnvOverrideHost); host != "" {
		return endpoint{host: host, origin: client.EnvOverrideHost}, nil
	}
	home, name := access.DockerHome(), os.Getenv("DOCKER_CONTEXT")
	if name == "" && home != "" {
		var config struct{ CurrentContext string }
		if err := access.ReadJSON(filepath.Join(home, "config.json"), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return endpoint{}, err
		}
		name = config.CurrentContext
	}
	if cmp.Or(name, "default") == "default" {
		return endpoint{host: client.DefaultDockerHost, origin: "Docker's default"}, nil
	}
	// Docker keeps a context under the SHA-256 of its name.
	id, origin := manifest.Digest([]byte(name)).Hex, fmt.Sprintf("the Docker context %q", name)
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	if err := access.ReadJSON(filepath.Join(home, "contexts", "meta", id, "meta.json"), &meta); errors.Is(err, fs.ErrNotExist) || home == "" {
		return endpoint{}, fmt.Errorf("%s does not exist; see docker context ls", origin)
	} else if err != nil {
		return endpoint{}, err
	}
	return endpoint{meta.Endpoints.Docker.Host, origin, filepath.Join(home, "contexts", "tls", id, "docker")}, nil
}

func (e endpoint) options() ([]client.Opt, error) {
	// For ssh://HOST this runs "ssh HOST docker system dial-stdio", as the docker command does.
	ssh, err := connhelper.GetConnectionHelper(e.host)
	switch {
	case err != nil:
		return nil, err
	case ssh != nil:
		return []client.Opt{client.WithHost(ssh.Host), client.WithDialContext(ssh.Dialer)}, nil
	case e.tlsDir == "":
		return []client.Opt{client.WithTLSClientConfigFromEnv(), client.WithHost(e.host)}, nil
	}
	options := []client.Opt{client.WithHost(e.host)}
	if ca, cert, key := e.tlsFile("ca.pem"), e.tlsFile("cert.pem"), e.tlsFile("key.pem"); ca+cert+key != "" {
		options = append(options, client.WithTLSClientConfig(ca, cert, key))
	}
	return options, nil
}

// tlsFile returns the path of one of a context's files, or "" if the context has no such file.
func (e endpoint) tlsFile(name string) string {
	path := filepath.Join(e.tlsDir, name)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}
