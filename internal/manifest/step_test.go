package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"pgregory.net/rapid"

	"github.com/layerpatch/layerpatch/internal/test/testtool"
)

func imageOf(config, annotations string, indent bool) *Image {
	spell := func(text string) []byte {
		var out bytes.Buffer
		if !indent || json.Indent(&out, []byte(text), "", "   ") != nil {
			return []byte(text)
		}
		return append([]byte(" \n"), append(out.Bytes(), '\n')...)
	}
	raw := spell(config)
	return &Image{base: empty.Image, config: raw, manifest: spell(fmt.Sprintf(`{"config":{"size":%d,"digest":%q},"layers":[]%s}`, len(raw), Digest(raw), annotations))}
}

func TestPoppingGivesBackEveryByte(t *testing.T) {
	testtool.Property(t, func(rt *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, "") }
		config := `{"rootfs":{"diff_ids":` + pick(`[]`, `null`) + `}` +
			pick(``, `,"config":null`, `,"config":{}`, `,"config":{"Labels":null,"Env":null,"User":""}`, `,"config":{"Env":["A=\u003c","B=é","A=2"],"Labels":{"a.b":"1"},"Cmd":["x"]}`) +
			pick(``, `,"history":[]`, `,"created":"2026-01-02T03:04:05.0Z","history":[{}]`) + `}`
		images := []*Image{imageOf(config, pick(``, `,"annotations":null`, `,"annotations":{}`, `,"annotations":{"`+sociIndexKey+`":"x"}`), rapid.Bool().Draw(rt, "indent"))}
		for range rapid.IntRange(1, 3).Draw(rt, "steps") {
			step := Step{Annotations: map[string]string{SummaryKey: pick("", "é", "è")}, Created: time.Unix(1, 0)}
			last := *images[len(images)-1]
			if last.kept = last.Depth(); rapid.Bool().Draw(rt, "layer") {
				step.Layer = static.NewLayer([]byte(pick("a", "b")), "")
			}
			setting := rapid.SampledFrom([]Setting{
				{"Env", "A", `"è"`}, {"Env", "A", ""}, {"Env", "C", `""`}, {"Labels", "a.b", `"2"`}, {"Labels", "a.b", ""}, {"Labels", "0", `"x"`}, {"Cmd", "", ""}, {"User", "", `"u"`},
			}).Draw(rt, "setting")
			step.Settings = []Setting{setting}
			pushed, err := last.Push(step)
			if err != nil {
				rt.Fatal(err)
			}
			if parsed, err := pushed.Settings(); err != nil || parsed.Runtime.Get(setting) != setting.Value || !json.Valid(pushed.manifest) {
				rt.Fatalf("%v in\n%s\n%s", err, pushed.config, pushed.manifest)
			}
			images = append(images, pushed)
		}
		for i, got := len(images)-2, images[len(images)-1]; i >= 0; i-- {
			if got = got.Pop(); got == nil || !bytes.Equal(got.config, images[i].config) || !bytes.Equal(got.manifest, images[i].manifest) {
				rt.Fatalf("step %d does not come off\n%s", i, images[i+1].config)
			}
		}
	})
}

func TestAStepComesOffARewrittenManifestButNotAnEditedConfig(t *testing.T) {
	source := imageOf(`{"rootfs":{},"os":"linux"}`, "", false)
	pushed, err := source.Push(Step{Layer: static.NewLayer(nil, ""), Annotations: map[string]string{SummaryKey: "x"}})
	if err != nil {
		t.Fatal(err)
	}
	if got := pushed.withManifest(append([]byte("  "), pushed.manifest...)).Pop(); got == nil || !bytes.Equal(got.config, source.config) || string(got.manifest) != "  "+string(source.manifest) {
		t.Errorf("got %+v", got)
	}
	if pushed.config = bytes.Replace(pushed.config, []byte("linux"), []byte("plan9"), 1); pushed.Pop() != nil {
		t.Error("a step came off a config that another tool has changed")
	}
}

// The way back is stored in images, so this spelling of it must always work.
func TestVersion1OfTheWayBackOpens(t *testing.T) {
	source := imageOf(`{"rootfs":{},"config":{"User":"old"}}`, "", false)
	stored := imageOf(fmt.Sprintf(`{"rootfs":{},"config":{"User":"newer"},"layerpatch":[{"version":1,"config":{"digest":%q,"undo":[{"at":31,"cut":5,"put":"old"}]},"manifest":{"digest":%q,"undo":null}}]}`,
		Digest(source.config), Digest(source.manifest)), "", false)
	if got := stored.Pop(); got == nil || !bytes.Equal(got.manifest, source.manifest) {
		t.Errorf("got %+v", got)
	}
}

func FuzzStep(f *testing.F) {
	f.Add(`{"rootfs":{},"config":{"Env":["A=1"]},"history":[{}]}`)
	f.Add(`{"config":1,"config":{},"layerpatch":[{"version":1,"config":{"undo":[{"at":-1,"cut":99}]}}]}`)
	f.Fuzz(func(t *testing.T, config string) {
		source := imageOf(config, "", false)
		source.Pop()
		pushed, err := source.Push(Step{Settings: []Setting{{"Env", "A", `"2"`}, {"Labels", "k", `"v"`}}})
		if err != nil {
			return
		}
		if !json.Valid(pushed.config) {
			t.Fatalf("got %s", pushed.config)
		}
		if got := pushed.Pop(); (got == nil || string(got.config) != config) && !strings.Contains(config, stepsKey) && strings.ToValidUTF8(config, "") == config {
			t.Fatalf("the step does not come off %s", pushed.config)
		}
	})
}
