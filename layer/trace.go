package layer

import (
	"archive/tar"
	"hash/maphash"
	"strconv"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A Trace lists the calls made on an FS, such as Stat("etc/hosts"), with their answers. A
// plan made from those calls holds for any image that gives the same answers, as the tags
// of a repository often do. The attributes of directories are no part of an answer.
type Trace struct {
	seed    maphash.Seed
	mu      sync.Mutex
	answers map[question]answer
}

type question struct {
	name string
	kind questionKind
}

type questionKind byte

const (
	askFile    questionKind = iota // what is at the name, through links
	askLink                        // the same, but not through a link at its end
	askListing                     // what is in the directory
	askPath                        // where the name leads
	askLayer                       // which layer has the name
	askBelow                       // what the first layers are; the name is their number
)

// An answer is comparable, and holds on to nothing of the image.
type answer struct {
	failed  bool
	file    origin
	layer   int32
	listing uint64
	path    string
}

// An origin is the layer entry that a file comes from, which fixes its content and
// attributes. It is zero for any directory.
type origin struct {
	layer v1.Hash
	index int32
}

// StartTrace records all further questions. It must not overlap with other calls.
func (f *FS) StartTrace() *Trace {
	f.trace = &Trace{seed: maphash.MakeSeed(), answers: map[question]answer{}}
	return f.trace
}

// StopTrace ends the recording, after which the Trace may be shared.
func (f *FS) StopTrace() { f.trace = nil }

// Matches reports whether f gives every answer of the trace.
func (f *FS) Matches(t *Trace) bool {
	for q, a := range t.answers {
		if f.answer(q, t.seed) != a {
			return false
		}
	}
	return true
}

func (f *FS) record(name string, kind questionKind) {
	t, q := f.trace, question{name, kind}
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.answers[q]; !known {
		t.answers[q] = f.answer(q, t.seed)
	}
}

func (f *FS) answer(q question, seed maphash.Seed) answer {
	if q.kind == askPath {
		resolved, _, err := rootpath.Walk(f.root, q.name, step)
		return answer{failed: err != nil, path: resolved}
	}
	if q.kind == askBelow {
		count, _ := strconv.Atoi(q.name)
		var digests strings.Builder
		for _, src := range f.layers[:min(count, len(f.layers))] {
			digests.WriteString(src.id.digest.Hex)
		}
		return answer{path: digests.String()}
	}
	n, err := lookup(f.root, q.name, q.kind != askLink && q.kind != askLayer)
	if err != nil {
		return answer{failed: true, path: err.Error()}
	}
	a := answer{file: f.originOf(n)}
	if q.kind == askLayer {
		a.layer = n.touched
	}
	if q.kind == askListing {
		type listed struct {
			name string
			origin
		}
		for _, c := range n.children.list() {
			a.listing += maphash.Comparable(seed, listed{c.name, f.originOf(c.node)})
		}
	}
	return a
}

func (f *FS) originOf(n *node) origin {
	if n.kind == tar.TypeDir {
		return origin{}
	}
	return origin{f.layers[n.layer].id.digest, n.index}
}
