package rewrite_test

import (
	"fmt"
	"log"

	"github.com/layerpatch/layerpatch/rewrite"
)

func ExamplePackages() {
	rule, err := rewrite.Packages{
		Install:   []string{"urllib3==2.5.0", "requests[socks]==2.32.5"},
		Uninstall: []string{"outlines"},
		PackageOptions: rewrite.PackageOptions{
			Pythons: []string{"/opt/venv"},
			Index:   rewrite.NewIndex(rewrite.IndexOptions{IndexURL: "https://index.example/simple"}),
		},
	}.Rule("upgrades")
	if err != nil {
		log.Fatal(err)
	}
	// The set goes into patch.Options. No index is asked before an image needs a wheel.
	set := &rewrite.Set{Name: "security", Rules: []rewrite.Rule{rule}}
	fmt.Println(set.Rules[0].Name)

	_, err = rewrite.Packages{Install: []string{"git+https://git.example/vllm@main"}}.Rule("source")
	fmt.Println(err)
	// Output:
	// upgrades
	// git+https://git.example/vllm@main is not a wheel, and layerpatch builds nothing; make a wheel of it with: pip wheel --no-deps 'git+https://git.example/vllm@main'
}
