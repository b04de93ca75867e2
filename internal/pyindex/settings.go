package pyindex

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/layerpatch/layerpatch/internal/usertext"
)

const maxSettingsSize = 1 << 20

// withPipSettings puts pip's variables, and below those its config files, under the options.
func withPipSettings(opts Options) (Options, error) {
	sections := map[string]map[string]string{}
	for _, file := range pipConfigFiles() {
		text, err := readOptional(file)
		if err != nil {
			return opts, err
		}
		parseINI(text, sections)
	}
	get := func(key string) string {
		variable := "PIP_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
		return strings.TrimSpace(cmp.Or(os.Getenv(variable), sections["install"][key], sections["global"][key]))
	}
	opts.Sources = Sources{
		IndexURL:       cmp.Or(get("index-url"), "https://pypi.org/simple"),
		ExtraIndexURLs: strings.Fields(get("extra-index-url")),
		FindLinks:      strings.Fields(get("find-links")),
		NoIndex:        slices.Contains([]string{"1", "y", "yes", "t", "true", "on"}, strings.ToLower(get("no-index"))),
		TrustedHosts:   strings.Fields(get("trusted-host")),
	}.With(opts.Sources)
	opts.CAFile = cmp.Or(opts.CAFile, get("cert"), os.Getenv("REQUESTS_CA_BUNDLE"))
	return opts, nil
}

// pipConfigFiles lists the machine's and the user's files. Later ones win.
func pipConfigFiles() []string {
	named := os.Getenv("PIP_CONFIG_FILE")
	if named == os.DevNull {
		return nil
	}
	files, name := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf"}, "pip.conf"
	if runtime.GOOS == "windows" {
		files, name = nil, "pip.ini"
	}
	if _, err := os.Stat(named); err == nil {
		return append(files, named)
	}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".pip", name), filepath.Join(home, ".config", "pip", name))
	}
	if config, err := os.UserConfigDir(); err == nil {
		files = append(files, filepath.Join(config, "pip", name))
	}
	return files
}

func readOptional(file string) (string, error) {
	text, err := usertext.ReadFile(file, maxSettingsSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// parseINI adds a file's values to sections. An indented line continues the value above it.
func parseINI(text string, sections map[string]map[string]string) {
	values, key := map[string]string{}, ""
	for line := range strings.Lines(text) {
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ';':
		case key != "" && trimmed[0] != line[0]:
			values[key] += " " + trimmed
		case trimmed[0] == '[':
			name := strings.Trim(trimmed, "[]")
			if sections[name] == nil {
				sections[name] = map[string]string{}
			}
			values, key = sections[name], ""
		default:
			if i := strings.IndexAny(trimmed, "=:"); i > 0 {
				key = strings.ToLower(strings.ReplaceAll(strings.TrimSpace(trimmed[:i]), "_", "-"))
				values[key] = trimmed[i+1:]
			}
		}
	}
}

// readNetrc returns the logins by host. It ignores a "default" entry, which would go to every host.
func readNetrc() (map[string]*url.Userinfo, error) {
	file := os.Getenv("NETRC")
	if home, err := os.UserHomeDir(); file == "" && err == nil {
		file = filepath.Join(home, ".netrc")
	}
	text, err := readOptional(file)
	if err != nil {
		return nil, fmt.Errorf("netrc: %w", err)
	}
	return parseNetrc(text), nil
}

func parseNetrc(text string) map[string]*url.Userinfo {
	var words []string
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if quoted, err := shlex.Split(line); err == nil && strings.Contains(line, ` "`) {
			fields = quoted
		}
		if len(fields) > 0 && !strings.HasPrefix(fields[0], "#") {
			words = append(words, fields...)
		}
	}
	logins := map[string]*url.Userinfo{}
	var entry map[string]string
	for i := 0; i < len(words); i++ {
		key := words[i]
		if key == "machine" || key == "default" {
			entry = map[string]string{}
		}
		if entry != nil && i+1 < len(words) && slices.Contains([]string{"machine", "login", "password", "account"}, key) {
			i++
			if entry[key] = words[i]; entry["machine"] != "" && entry["password"] != "" {
				logins[strings.ToLower(entry["machine"])] = url.UserPassword(entry["login"], entry["password"])
			}
		}
	}
	return logins
}
