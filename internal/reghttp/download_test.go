package reghttp

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

func content(blob []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(blob))
	}
}

func TestABlobIsReadFromAnOffset(t *testing.T) {
	blob := noise(1000)
	for name, c := range map[string]struct {
		server http.HandlerFunc
		want   string
	}{
		"ranges":         {content(blob), ""},
		"no ranges":      {answer(http.StatusOK, string(blob)), ""},
		"earlier range":  {answer(http.StatusPartialContent, string(blob[100:]), "Content-Range", "bytes 100-999/*"), ""},
		"later range":    {answer(http.StatusPartialContent, string(blob[700:]), "Content-Range", "bytes 700-999/1000"), "another range"},
		"longer blob":    {content(noise(1001)), "has 1001 bytes"},
		"much too short": {content(blob[:10]), "shorter than"},
		"always cut":     {answer(http.StatusOK, string(blob[:800]), "Content-Length", strconv.Itoa(len(blob))), "unexpected EOF"},
		"absent":         {http.NotFound, "not found"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			r := w.registry(c.server).Blob(t.Context(), describeBlob(blob), 600)
			defer r.Close()
			got, err := io.ReadAll(r)
			if w.want(err, c.want); err == nil && !bytes.Equal(got, blob[600:]) {
				t.Errorf("got %d other bytes", len(got))
			}
			if err != nil && (strings.Contains(err.Error(), "sha256:") || strings.Count(err.Error(), "registry.example") > 1) {
				t.Errorf("%q repeats what its caller says, or itself", err)
			}
		})
	}
}

func TestDownloadsShareOneBudget(t *testing.T) {
	w, blob := newWorld(t), noise(14*partSize)
	w.serve("https://cdn.example:443", content(blob))
	repo := w.registry(redirect("https://cdn.example/blob"))
	var downloads []*download
	parts := 0
	for range 3 {
		d := repo.Blob(t.Context(), describeBlob(blob), 0).(*download)
		d.pace.ahead = maxParts
		if _, err := d.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		downloads, parts = append(downloads, d), parts+len(d.parts)
	}
	if parts > maxParts || parts < maxParts/2 {
		t.Errorf("%d parts were held", parts)
	}
	if share := downloads[0].claim.share(maxParts); share > maxParts/3 {
		t.Errorf("one of three downloads may hold %d parts", share)
	}
	if rest, err := io.ReadAll(downloads[2]); !bytes.Equal(rest, blob[1:]) {
		t.Errorf("the last download got %d bytes: %v", len(rest), err)
	}
	for _, d := range downloads {
		d.Close()
	}
	if n := len(w.requests("GET registry.example/v2/app")); n != 3 {
		t.Errorf("the registry was asked %d times for three addresses", n)
	}
	if !repo.host.parts.slots.TryAcquire(maxParts) {
		t.Fatal("some of the budget was not given back")
	}
}

func TestPaceReturnsToOneStream(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		fetch time.Duration
		reads []time.Duration // of each part
		ahead int
	}{
		"slow connection": {80 * ms, []time.Duration{20 * ms, 20 * ms, 20 * ms, 20 * ms}, 8},
		"reader's pauses": {80 * ms, []time.Duration{99 * ms, 99 * ms, 20 * ms, 99 * ms}, 8},
		"slower reader":   {80 * ms, []time.Duration{99 * ms, 99 * ms, 99 * ms}, 0},
		"fast connection": {2 * ms, []time.Duration{ms, ms, ms}, 0},
	} {
		p, now := pace{ahead: 8}, time.Unix(1, 0)
		for _, read := range c.reads {
			now = now.Add(read)
			p.fetched(c.fetch, now)
		}
		if p.ahead != c.ahead {
			t.Errorf("%s: %d parts ahead", name, p.ahead)
		}
	}
}

func TestPaceWidensOnlyWhereItPays(t *testing.T) {
	for name, c := range map[string]struct {
		connection, link, reader float64 // MB/s
		busy                     bool
		least, most              int
	}{
		"fast connection":  {2000, 2000, 1e6, false, 0, 0},
		"slow reader":      {100, 2000, 10, false, 0, 0},
		"slow connections": {50, 2000, 1e6, false, maxParts, maxParts},
		"half the time":    {50, 2000, 300, false, 12, maxParts},
		"busy processors":  {50, 2000, 1e6, true, 0, 0},
		"slow link":        {100, 100, 1e6, false, 1, 4},
	} {
		var p pace
		now := time.Unix(1, 0)
		for mb := range int64(300) {
			start := now
			now = now.Add(time.Duration(float64(time.Second) / min(c.connection*float64(p.ahead+1), c.link)))
			p.observe(start, now, (mb+1)*1e6, func() bool { return c.busy })
			now = now.Add(time.Duration(float64(time.Second) / c.reader))
		}
		if p.ahead < c.least || p.ahead > c.most {
			t.Errorf("%s: %d parts ahead", name, p.ahead)
		}
	}
}
