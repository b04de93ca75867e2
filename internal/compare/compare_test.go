package compare

import (
	"slices"
	"testing"
)

func TestConfigsShowNoSecret(t *testing.T) {
	got := Configs(
		[]byte(`{"config":{"Env":["A=1","HF_TOKEN=hunter2","SAME_KEY=x"],"Cmd":["serve","--api-key","hunter2"]}}`),
		[]byte(`{"config":{"Env":["A=2","HF_TOKEN=hunter3","SAME_KEY=x"],"Cmd":["serve"]}}`),
	)
	want := []Setting{{"Cmd", "(secret)", `["serve"]`}, {"Env.A", `"1"`, `"2"`}, {"Env.HF_TOKEN", "(secret)", "(secret)"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
