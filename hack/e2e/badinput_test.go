//go:build e2e

package e2e

import (
	"archive/tar"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/faultproxy"
)

func TestBadInputLeavesTheTagAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		source  func(*testing.T, *lab) string
		code    int
		message string // a regexp that names the cause
	}{
		{"no torch", withoutTorch, 3, `torch`},
		{"unknown guard", withUnknownGuard, 3, `variables/torch\.py`},
		{"corrupt blob", damaged(func(b []byte) []byte { b[len(b)/2] ^= 0xff; return b }), 4, `digest|corrupt`},
		{"cut blob", damaged(func(b []byte) []byte { return b[:len(b)/2] }), 4, `bytes|size`},
		// Byte 4 of a gzip header is part of a time, which only the digest covers.
		{"wrong digest", damaged(func(b []byte) []byte { b[4]++; return b }), 4, `digest`},
		{"missing tag", withMissingTag, 4, `missing-tag`},
		{"no permission to pull", behindALogin, 4, `log ?in|credentials`},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLab(t)
			wantRefusal(t, l, c.source(t, l), l.registry.Host, c.code, c.message)
		})
	}
	t.Run("no permission to push", func(t *testing.T) {
		l := newLab(t)
		host := l.requireLogin(t, true)
		src := strings.Replace(l.push(t, fixture.Tiny()), l.registry.Host, host, 1)
		wantRefusal(t, l, src, host, 4, `log ?in|credentials`)
	})
}

// wantRefusal applies src to a tag that exists, reached through host.
func wantRefusal(t *testing.T, l *lab, src, host string, code int, message string) {
	t.Helper()
	occupant := l.push(t, fixture.Debian())
	before := l.digest(t, occupant)

	got := l.layerpatch(t, "apply", src, strings.Replace(occupant, l.registry.Host, host, 1))
	if stdout := got.exits(t, code); stdout != "" {
		t.Errorf("stdout = %q, want nothing", stdout)
	}
	t.Log(got.stderr)
	if _, failure, _ := strings.Cut(got.stderr, "error: "); !regexp.MustCompile(message).MatchString(failure) {
		t.Errorf("the error does not match %s", message)
	}
	if after := l.digest(t, occupant); after != before {
		t.Errorf("the tag moved from %s to %s", before, after)
	}
}

func withoutTorch(t *testing.T, l *lab) string {
	t.Helper()
	return l.push(t, fixture.Older())
}

func withUnknownGuard(t *testing.T, l *lab) string {
	t.Helper()
	img := fixture.Tiny()
	source := strings.Replace(torchFile(t, fixture.RegistrationFile), "assert fn not in handlers", "assert handlers.get(fn) is None", 1)
	return l.extend(t, l.push(t, img), entry{tar.Header{Name: path.Join(img.SitePackages, fixture.RegistrationFile), Mode: 0o644}, source})
}

func withMissingTag(t *testing.T, l *lab) string {
	t.Helper()
	return strings.TrimSuffix(l.push(t, fixture.Tiny()), fixture.Tag) + "missing-tag"
}

func damaged(change func([]byte) []byte) func(*testing.T, *lab) string {
	return func(t *testing.T, l *lab) string {
		t.Helper()
		ref := l.push(t, fixture.Tiny())
		must(t, l.registry.Damage(l.manifest(t, ref).Layers[0].Digest, change))
		return ref
	}
}

func behindALogin(t *testing.T, l *lab) string {
	t.Helper()
	return strings.Replace(l.push(t, fixture.Tiny()), l.registry.Host, l.requireLogin(t, false), 1)
}

// requireLogin returns another host for the lab's registry, with an account that nobody has.
func (l *lab) requireLogin(t *testing.T, anonymousPull bool) string {
	t.Helper()
	proxy, err := faultproxy.Start(faultproxy.Options{
		Upstream: l.registry.Host,
		Auth:     &faultproxy.Auth{User: "owner", Password: "unknown", AnonymousPull: anonymousPull},
	})
	must(t, err)
	t.Cleanup(proxy.Close)
	return proxy.Host
}
