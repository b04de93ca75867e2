package faultproxy

import (
	"maps"
	"net/http"
	"slices"
)

// Stats count what both listeners have seen.
type Stats struct {
	Connections, Requests int
	// ByKind counts requests by a method and one of "manifests", "blobs",
	// "uploads", "tags", "referrers", "token" and "ping", as in "HEAD manifests".
	ByKind map[string]int
	// Down and Up are the bytes of blobs, configs included, sent to clients and taken from them.
	Down, Up int64
	// DownByDigest splits Down, by keys such as "sha256:…".
	DownByDigest map[string]int64
	// UpByDigest splits the part of Up that came in uploads which a client went on to finish.
	UpByDigest map[string]int64
	// Mounts counts the blobs that the registry has mounted.
	Mounts int
	// Faults counts the faults that have struck.
	Faults map[Fault]int
	// Expired counts the requests that were refused for an old token or address.
	Expired int
	// Leaks holds each Authorization header that reached the CDN.
	Leaks []string

	uploads map[string]int64 // bytes, by upload
}

// Stats returns a copy of the counters.
func (p *Proxy) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stats
	s.ByKind, s.Faults, s.Leaks = maps.Clone(s.ByKind), maps.Clone(s.Faults), slices.Clone(s.Leaks)
	s.DownByDigest, s.UpByDigest, s.uploads = maps.Clone(s.DownByDigest), maps.Clone(s.UpByDigest), nil
	return s
}

// ResetStats sets the counters to zero.
func (p *Proxy) ResetStats() {
	p.count(func(s *Stats) {
		*s = Stats{
			ByKind: map[string]int{}, Faults: map[Fault]int{},
			DownByDigest: map[string]int64{}, UpByDigest: map[string]int64{}, uploads: map[string]int64{},
		}
	})
}

func (p *Proxy) count(update func(*Stats)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	update(&p.stats)
}

// settleUpload books an upload under its digest, which only its last request names.
func (x *exchange) settleUpload(resp *http.Response) {
	if x.route.kind != "uploads" {
		return
	}
	query := x.r.URL.Query()
	x.count(func(s *Stats) {
		if query.Has("digest") {
			s.UpByDigest[query.Get("digest")] += s.uploads[x.route.id]
			delete(s.uploads, x.route.id)
		} else if query.Has("mount") && resp.StatusCode == http.StatusCreated {
			s.Mounts++
		}
	})
}
