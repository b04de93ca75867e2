package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

// A site is a row's registries, and the network before them.
type site struct {
	registry   *fixture.Registry // the one with SRC
	from, to   string            // the hosts in SRC and DST
	dockerHost string            // of the row's own engine, if it has one
	closers    []func()
}

func (s *site) start(ctx context.Context, n network) (err error) {
	if s.registry, s.from, err = s.serve(ctx, n); err != nil {
		return err
	}
	s.to = s.from
	if n.twoRegistries {
		_, s.to, err = s.serve(ctx, n)
	}
	return err
}

func (s *site) serve(ctx context.Context, n network) (registry *fixture.Registry, host string, err error) {
	if registry, err = fixture.StartRegistry(ctx); err != nil {
		return nil, "", err
	}
	s.closers = append(s.closers, func() {
		if err := registry.Close(); err != nil {
			log.Print(err)
		}
	})
	if n.limits == (faultproxy.Faults{}) {
		return registry, registry.Host, nil
	}
	proxy, err := faultproxy.Start(faultproxy.Options{Upstream: registry.Host, Faults: n.limits})
	if err != nil {
		return nil, "", err
	}
	s.closers = append(s.closers, proxy.Close)
	return registry, proxy.Host, nil
}

func (s *site) close() {
	for _, stop := range slices.Backward(s.closers) {
		stop()
	}
}

// bytesSent asks the kernel how much the registry has written, which unlike a
// counting proxy takes no time from the contenders.
func (s *site) bytesSent() (int64, error) {
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.registry.PID()))
	if err != nil {
		return 0, err
	}
	var read, written int64
	_, err = fmt.Sscanf(string(counters), "rchar: %d\nwchar: %d", &read, &written)
	return written, err
}
