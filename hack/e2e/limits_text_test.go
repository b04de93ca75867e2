//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/hack/fixture"
	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// controlCodes would clear the screen, set the title, rub out text and reverse it.
// The mark shows that the text reached the output at all.
const (
	textMark     = "marked"
	controlCodes = textMark + "\x1b[2J\x1b]0;title\a\b\x7f\u009b2J\u202e\x9b."
)

func TestControlCodesNeverReachTheOutput(t *testing.T) {
	l := newLab(t)
	site := "opt/" + controlCodes + "\r./lib/python3.12/site-packages"
	conflicting := testimage.TorchFiles()
	conflicting[fixture.RegistrationFile] = strings.Replace(conflicting[fixture.RegistrationFile],
		"assert fn not in handlers, fn", "assert handlers.get(fn) is None, '"+strings.ToValidUTF8(controlCodes, "")+"'", 1)
	oddVersion := testimage.File(standInSite+"/torch-2.10.0.dist-info/METADATA", "Name: torch\nVersion: 2.10.0+"+controlCodes+"\n")
	imageOf := func(entries ...testimage.Entry) string {
		f := forge{t, scratch(t)}
		return f.finish(f.image(ending(entries...)))
	}
	for name, src := range map[string]string{
		"path":           imageOf(testimage.Torch(site)...),
		"version":        imageOf(append(testimage.Torch(standInSite), oddVersion)...),
		"conflict":       imageOf(testimage.Distribution(site, "torch", "2.10.0", conflicting)...),
		"broken layer":   imageOf(testimage.Hardlink(controlCodes, "no"+controlCodes)),
		"platform":       withControlCodesInMetadata(forge{t, scratch(t)}),
		"registry error": refusingRegistry(t) + "/image:latest",
	} {
		t.Run(name, func(t *testing.T) {
			var all strings.Builder
			for _, args := range [][]string{
				{"inspect", src},
				{"check", src},
				{"apply", "--verbose", src, "oci:" + t.TempDir()},
				{"apply", "--verbose", "--log-format", "json", src, "oci:" + t.TempDir()},
			} {
				got := l.layerpatch(t, args...)
				all.WriteString(got.stdout + got.stderr + l.onTerminal(t, args...))
			}
			// Into a pipe, a diff and a report are data, and stay exact.
			all.WriteString(l.onTerminal(t, "apply", "--dry-run", src) + l.onTerminal(t, "inspect", "--json", src))
			wantText(t, all.String(), textMark)
			for line := range strings.Lines(all.String()) {
				if !utf8.ValidString(line) || strings.ContainsFunc(line, isControlCode) {
					t.Errorf("control codes in %q", line)
				}
			}
		})
	}
}

func isControlCode(r rune) bool {
	return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
}

var ownColours = regexp.MustCompile("\x1b\\[[0-9;]*m")

// onTerminal returns what layerpatch writes to a terminal, without its colours.
func (l *lab) onTerminal(t *testing.T, args ...string) string {
	t.Helper()
	screen := l.tool(t, "script", "--quiet", "--command", "layerpatch '"+strings.Join(args, "' '")+"'", "/dev/null").ok(t)
	if screen == "" {
		t.Errorf("%q shows nothing", args)
	}
	return ownColours.ReplaceAllString(strings.ReplaceAll(screen, "\r\n", "\n"), "")
}

// withControlCodesInMetadata has them in platforms, and in the label that lists earlier patches.
func withControlCodesInMetadata(f forge) string {
	m := f.manifest("", torchLayer())
	earlier := f.encode([]map[string]any{{"version": 1, "source": controlCodes, "rules": []string{controlCodes}}})
	m.Config = f.blob(types.OCIConfigJSON, f.encode(v1.ConfigFile{
		OS: "linux", Architecture: controlCodes, RootFS: v1.RootFS{DiffIDs: []v1.Hash{m.Layers[0].Digest}},
		Config: v1.Config{Labels: map[string]string{"layerpatch.patches": string(earlier)}},
	}))
	members := slices.Repeat([]v1.Descriptor{f.blob(m.MediaType, f.encode(m))}, 2)
	members[1].Platform = &v1.Platform{OS: "windows", Architecture: "amd64", Variant: controlCodes}
	return f.finish(f.blob(types.OCIImageIndex, f.indexOf(members...)))
}

func refusingRegistry(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			w.WriteHeader(http.StatusBadRequest)
			_ = json.NewEncoder(w).Encode(map[string]any{"errors": []map[string]string{{"code": controlCodes, "message": controlCodes + "\r."}}})
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
