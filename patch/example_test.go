package patch_test

import (
	"context"
	"fmt"
	"log"

	"github.com/layerpatch/layerpatch/internal/test/testimage"
	"github.com/layerpatch/layerpatch/patch"
)

// Any v1.Image will do, such as one from remote.Image; remote.Write then pushes the result.
func Example() {
	img := testimage.Image(testimage.Torch("opt/venv/lib/python3.12/site-packages"))

	patcher, err := patch.New(patch.Options{}) // the built-in torch fixes
	if err != nil {
		log.Fatal(err)
	}
	patched, report, err := patcher.Image(context.Background(), img)
	if err != nil {
		log.Fatal(err)
	}

	for _, o := range report.Images[0].Outcomes {
		fmt.Println(o.Rule, o.Outcome, "in", o.Package, o.Version)
	}
	layers, _ := patched.Layers()
	fmt.Println(len(layers), "layers")
	// Output:
	// idempotent-registration applied in torch 2.10.0
	// cached-hash-pickle applied in torch 2.10.0
	// 2 layers
}
