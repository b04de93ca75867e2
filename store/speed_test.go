package store_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

const benchLayerSize = 384e6

func BenchmarkDownload(b *testing.B) {
	s := newSite(b, distribution, faultproxy.Options{})
	s.push(source, imageOf(noise(1, benchLayerSize)))
	for _, c := range []struct {
		name   string
		faults faultproxy.Faults
	}{
		{"free", faultproxy.Faults{}},
		{"one-stream", faultproxy.Faults{IgnoreRanges: true}},
		{"50MBps-each", faultproxy.Faults{ConnRate: 50e6}},
		{"50MBps-each-30ms", faultproxy.Faults{ConnRate: 50e6, Latency: 30 * time.Millisecond}},
		{"cut-every-50MB", faultproxy.Faults{CutEvery: 50e6}},
	} {
		b.Run(c.name, func(b *testing.B) {
			layer := layersOf(s.open(s.client()).Artifact())[0]
			s.SetFaults(0, c.faults)
			s.ResetStats()
			b.SetBytes(benchLayerSize)
			for b.Loop() {
				r := must(layer.Compressed())
				must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, r, make([]byte, 256<<10)))
				r.Close()
			}
			b.ReportMetric(float64(s.Stats().Requests)/float64(b.N), "requests/op")
			b.ReportMetric(float64(s.Stats().Down)/float64(b.N)/benchLayerSize, "read/size")
		})
	}
}

func BenchmarkRelayAt100MBps(b *testing.B) {
	link := faultproxy.Options{Faults: faultproxy.Faults{TotalRate: 100e6}}
	from, to := newSite(b, distribution, link), newSite(b, distribution, link)
	from.push(source, imageOf(noise(1, benchLayerSize)))
	b.SetBytes(benchLayerSize)
	for i := 0; b.Loop(); i++ {
		from.relay(from.client(), to, fmt.Sprintf("copy%d:1", i))
	}
}

func Benchmark2000HeadsAt30ms(b *testing.B) {
	s := newSite(b, distribution, faultproxy.Options{TLS: true, Auth: account, Faults: faultproxy.Faults{Latency: 30 * time.Millisecond}})
	s.push(source, imageOf())
	for b.Loop() {
		c := s.client()
		var group errgroup.Group
		group.SetLimit(64)
		for range 2000 {
			group.Go(func() error { _, err := c.Head(b.Context(), s.ref(source)); return err })
		}
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
	}
}
