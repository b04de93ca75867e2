package access

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize bounds a credentials or certificate file.
const maxFileSize = 16 << 20

// readText reads a file that an editor or PowerShell may have saved with a byte order mark.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxFileSize>>20)
	}
	return text, err
}

// ReadJSON decodes one of Docker's files, which may be empty. Its errors quote nothing of the file.
func ReadJSON(path string, v any) error {
	text, err := readText(path)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("%s: %w", path, withoutContent(err, text))
	}
	return nil
}

// under joins a path, or returns "" if dir is unknown: a relative path would
// take credentials from the working directory.
func under(dir string, names ...string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, filepath.Join(names...))
}

func underHome(name string) string {
	home, _ := os.UserHomeDir()
	return under(home, name)
}

// DockerHome returns the directory of Docker's settings, or "" if the user has no home.
func DockerHome() string { return cmp.Or(os.Getenv("DOCKER_CONFIG"), underHome(".docker")) }

func configHome() string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), underHome(".config")) }

// usualAuthFiles lists where "docker login" and "podman login" write.
func usualAuthFiles() []string {
	return []string{
		under(DockerHome(), "config.json"),
		cmp.Or(
			under(os.Getenv("XDG_RUNTIME_DIR"), "containers", "auth.json"),
			under("/run/containers", strconv.Itoa(os.Getuid()), "auth.json"),
		),
		under(configHome(), "containers", "auth.json"),
	}
}
