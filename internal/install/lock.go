package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/layerpatch/layerpatch/internal/pyenv"
	"github.com/layerpatch/layerpatch/internal/pyindex"
	"github.com/layerpatch/layerpatch/internal/pyspec"
	"github.com/layerpatch/layerpatch/internal/reqfile"
)

// A Lock gathers the wheels that actions choose, for any number of images. It is safe for concurrent use.
type Lock struct {
	mu sync.Mutex
	// A kind of environment is a marker with its architecture and version of Python.
	kinds   map[string]bool
	choices map[string]*choice // by package and version, or by file for a wheel that was given directly
}

type choice struct {
	reqfile.Entry
	kinds map[string]bool
}

func kindOf(env *pyenv.Environment) string {
	markers := env.Interpreter.Markers()
	return fmt.Sprintf("platform_machine == %q and python_version == %q", markers["platform_machine"], markers["python_version"])
}

func (l *Lock) add(envs []*pyenv.Environment, steps []*step) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.kinds == nil {
		l.kinds, l.choices = map[string]bool{}, map[string]*choice{}
	}
	for _, env := range envs {
		if env.Interpreter != nil {
			l.kinds[kindOf(env)] = true
		}
	}
	for _, s := range steps {
		if s.wheel == nil {
			continue
		}
		link := s.wheel.Link
		link.Hash = s.wheel.SHA256
		key := s.name + " " + link.Version.String()
		if s.want.Direct {
			key += " " + link.File
		}
		if l.choices[key] == nil {
			l.choices[key] = &choice{reqfile.Entry{Requirement: pyspec.Requirement{Name: s.name}, Direct: s.want.Direct, Implied: true}, map[string]bool{}}
		}
		c := l.choices[key]
		c.kinds[kindOf(s.env)], c.Implied = true, c.Implied && s.want.Implied
		if !slices.ContainsFunc(c.Wheels, func(other pyindex.Link) bool { return other.File == link.File }) {
			c.Wheels = append(c.Wheels, link)
		}
	}
}

// Format returns the choices as a pylock.toml that is to be saved in dir.
// A choice that not every kind of environment made has a marker.
func (l *Lock) Format(dir string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var entries []reqfile.Entry
	chosen := map[[2]string]string{}
	for _, key := range slices.Sorted(maps.Keys(l.choices)) {
		c := l.choices[key]
		kinds := slices.Sorted(maps.Keys(c.kinds))
		for _, kind := range kinds {
			if other, ok := chosen[[2]string{c.Name, kind}]; ok {
				return nil, fmt.Errorf("one lock file cannot hold both %s and %s for %s; lock one environment at a time, with --python", other, key, kind)
			}
			chosen[[2]string{c.Name, kind}] = key
		}
		e := c.Entry
		if len(kinds) < len(l.kinds) {
			var err error
			if e.Marker, err = pyspec.ParseMarker(strings.Join(kinds, " or ")); err != nil {
				return nil, err
			}
		}
		entries = append(entries, e)
	}
	return reqfile.FormatLock(entries, dir)
}
