package testregistry

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// A Server is the program of a registry.
type Server string

// The servers. hack/install-tools.sh installs all but zot.
const (
	Distribution2 Server = "docker-registry"
	Distribution3 Server = "distribution3"
	Olareg        Server = "olareg"
	Zot           Server = "zot"
)

// args returns the arguments that make the server listen on host and keep its images in dir/data.
func (s Server) args(dir, host string) ([]string, error) {
	address, port, err := net.SplitHostPort(host)
	if err != nil {
		return nil, err
	}
	data := filepath.Join(dir, "data")
	root, _ := json.Marshal(data) // a JSON string is a YAML one too
	var config string
	switch s {
	case Olareg:
		return []string{"serve", "--addr", address, "--port", port, "--dir", data}, os.MkdirAll(data, 0o755)
	case Zot:
		config = fmt.Sprintf("storage: {rootDirectory: %s}\nhttp: {address: %s, port: %q}\nlog: {level: error}\n", root, address, port)
	default:
		config = fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage:
  filesystem: {rootdirectory: %s}
  delete: {enabled: true}
http: {addr: %q, secret: test, relativeurls: true}
validation: {disabled: true} # or it refuses the URLs of foreign layers
`, root, host)
	}
	path := filepath.Join(dir, "config.yml")
	return []string{"serve", path}, os.WriteFile(path, []byte(config), 0o600)
}
