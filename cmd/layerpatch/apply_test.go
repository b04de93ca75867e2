package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
)

// These tests need what a transcript cannot set up.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func applyAndReport(t *testing.T, src, dst string) (r report) {
	t.Helper()
	var stdout, stderr strings.Builder
	if code := run(t.Context(), []string{"apply", "--no-cache", "--report", "-", src, dst}, nil, &stdout, &stderr); code != exitOK {
		t.Fatalf("exit %d: %s", code, &stderr)
	}
	must(0, json.Unmarshal([]byte(stdout.String()), &r))
	return r
}

func TestSignaturesThatNoLongerHoldAreReported(t *testing.T) {
	repo := startRegistry(t.Cleanup) + "/app"
	img := testimage.Image(testimage.Torch("site-packages"))
	referrer := mutate.Subject(testimage.Image(), *must(partial.Descriptor(img))).(v1.Image)
	want := []string{repo + ":sha256-" + must(img.Digest()).Hex + ".sig", repo + "@" + must(referrer.Digest()).String()}
	must(0, crane.Push(img, repo+":1"))
	must(0, crane.Push(testimage.Image(), want[0]))
	must(0, crane.Push(referrer, want[1]))

	if got := applyAndReport(t, repo+":1", repo+":2").LeftBehind; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAForeignLayerIsReadFromItsAddressAndNotUploaded(t *testing.T) {
	blob := testimage.Gzip(testimage.Tar(testimage.Torch("site-packages")...))
	mux := http.NewServeMux()
	mux.HandleFunc("/layer", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(blob) })
	vendor := httptest.NewServer(mux)
	defer vendor.Close()
	foreign := mutate.Addendum{Layer: static.NewLayer(blob, types.OCIRestrictedLayer), URLs: []string{vendor.URL + "/gone", vendor.URL + "/layer"}}
	src, dst := startRegistry(t.Cleanup)+"/app:1", startRegistry(t.Cleanup)+"/app:1"
	must(0, crane.Push(must(mutate.Append(testimage.Image(), foreign)), src))

	if !applyAndReport(t, src, dst).Changed {
		t.Error("nothing was patched")
	}
	base := must(must(crane.Pull(dst)).Manifest()).Layers[0]
	_, err := must(crane.PullLayer(dst + "@" + base.Digest.String())).Size()
	if !slices.Equal(base.URLs, foreign.URLs) || err == nil {
		t.Errorf("the layer is %+v, and asking the destination for it gives %v", base, err)
	}
}

func TestCtrlCEndsAWaitForADiff(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	go func() {
		_, _ = feed.Write([]byte("--- a/")) // returns once it has been read
		interrupt()
	}()
	if code := run(ctx, []string{"check", "-p", "-", "dir:" + t.TempDir()}, stdin, io.Discard, io.Discard); code != exitInterrupted {
		t.Errorf("exit %d", code)
	}
}
