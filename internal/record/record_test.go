package record

import (
	"reflect"
	"strings"
	"testing"

	"github.com/layerpatch/layerpatch/internal/manifest"
	"github.com/layerpatch/layerpatch/internal/rootpath"
)

const (
	storedPath = "venv/site/serve-1.0.dist-info/.layerpatch/2-fix.json"
	// Images keep records, so this spelling of version 1 must always open.
	storedFile = `{"version":1,"order":2,"rule":"fix","fingerprint":"sha256:f","reason":"Why.","link":"https://example.com/1","package":"serve",
		"options":{"fuzz":"1"},"files":[{"path":"../serve/a.py","before":"sha256:a","after":"sha256:b"},{"path":"../../bin/serve","before":"size:3"}]}`
	storedLabel = `{"version":1,"order":1,"rule":"env-A","fingerprint":"sha256:e","settings":[{"field":"Env","key":"A","before":"sha256:a","after":"sha256:b","was":"\"1\""}]}`
)

func TestVersion1Opens(t *testing.T) {
	want := &Record{
		Version: 1, Order: 2, Rule: "fix", Fingerprint: "sha256:f", Reason: "Why.", Link: "https://example.com/1", Package: "serve", Options: map[string]string{"fuzz": "1"},
		Files: []File{{"venv/site/serve/a.py", "sha256:a", "sha256:b"}, {"venv/bin/serve", "size:3", Absent}}, Path: storedPath,
	}
	if got := parse(storedPath, []byte(storedFile)); !reflect.DeepEqual(got, want) || got.Site() != "venv/site" {
		t.Errorf("got %+v", got)
	}
	if got := parse("", []byte(storedLabel)); got == nil || got.Settings[0] != (Setting{"Env", "A", "sha256:a", "sha256:b", `"1"`}) || got.LabelKey() != "layerpatch.config.1" {
		t.Errorf("got %+v", got)
	}
}

func TestARecordHoldsNoCredential(t *testing.T) {
	r := &Record{Order: 1, Rule: "../a b", Link: "https://me:hunter2@example.com/pull/1", Files: []File{{Path: "app/a.py"}}}
	r.Place("app")
	if text, _ := r.Write().Content.ReadAll(); strings.Contains(string(text), "hunter2") || r.Path != "app/.layerpatch/1-..-a-b.json" {
		t.Errorf("%s is %s", r.Path, text)
	}
	for setting, old := range map[manifest.Setting]string{
		{Field: "Env", Key: "OPENAI_API_KEY"}: `"hunter2"`, {Field: "Env", Key: "PIP_INDEX_URL"}: `"https://me:hunter2@example.com"`, {Field: "Cmd"}: `["serve","--api-key","hunter2"]`,
	} {
		if got := NewSetting(setting, old); got.Was != "" || got.Before != Withheld {
			t.Errorf("%s: got %+v", setting.Name(), got)
		}
	}
}

func TestOnlyWhatLooksLikeASecretIsWithheld(t *testing.T) {
	for secret, values := range map[bool][]string{
		true: {
			"HF_TOKEN=x", "DB_PASS=x", "MYSQL_PWD=x", "PGPASSWORD=x", "GH_PAT=x", "SENTRY_DSN=x", "AWS_ACCESS_KEY_ID=x", "API_KEYS=x", "APIKEY2=x", "SLACK_WEBHOOK_URL=x",
			"A=HF_TOKEN=x serve", "A=https://example.com/?token=x", "A=serve --hf-token x", "A=--password=x", `A={"api_key": "x"}`, "A=Authorization: Bearer x",
		},
		false: {
			"TOKENIZERS_PARALLELISM=true", "MAX_TOKENS=1", "org.opencontainers.image.authors=me", "PATH=/opt/keys/bin:/bin", "NVIDIA_COMPAT=1", "PROXY_BYPASS=a",
			"A=serve --max-num-batched-tokens 8192 --tokenizer t",
		},
	} {
		for _, variable := range values {
			name, old, _ := strings.Cut(variable, "=")
			if got := NewSetting(manifest.Setting{Field: "Env", Key: name}, manifest.Value(old)); (got.Before == Withheld) != secret {
				t.Errorf("%s: got %+v", variable, got)
			}
		}
	}
}

func TestAnOldValueThatDoesNotFitTheLabelIsLeftOut(t *testing.T) {
	long := NewSetting(manifest.Setting{Field: "Env", Key: "LONG"}, strings.Repeat("x", maxLabel))
	r := &Record{Order: 1, Rule: "env", Settings: []Setting{NewSetting(manifest.Setting{Field: "User"}, `"short"`), long}}
	if label, err := r.Label(); err != nil || len(label.Value) > maxLabel/2 || !strings.Contains(label.Value, "short") {
		t.Errorf("got %d bytes, %v", len(label.Value), err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(storedFile)
	f.Add(strings.Replace(storedFile, "../../bin", "../../../../../..", 1))
	f.Fuzz(func(t *testing.T, text string) {
		r := parse(storedPath, []byte(text))
		if r == nil {
			return
		}
		for _, file := range r.Files {
			if !rootpath.Valid(file.Path) || file.Path == "." {
				t.Fatalf("it names %q", file.Path)
			}
		}
		written, _ := r.Write().Content.ReadAll()
		if again := parse(storedPath, written); again == nil || !reflect.DeepEqual(again.Files, r.Files) {
			t.Fatalf("%+v is stored as %s", r.Files, written)
		}
	})
}
