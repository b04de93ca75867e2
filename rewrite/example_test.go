package rewrite_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/layerpatch/layerpatch/rewrite"
)

func Example() {
	diff, err := rewrite.ParseDiff([]byte(`--- a/app/config.py
+++ b/app/config.py
@@ -1,2 +1,2 @@
 RETRIES = 3
-TIMEOUT = 10
+TIMEOUT = 60
`))
	if err != nil {
		log.Fatal(err)
	}
	config := &fstest.MapFile{Data: []byte("import os\nRETRIES = 3\nTIMEOUT = 10\n")}
	target := rewrite.Target{Tree: fstest.MapFS{"app/config.py": config}}

	for range 2 {
		result, err := diff.Apply(context.Background(), target)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Outcome)
		for _, edit := range result.Edits {
			if config.Data, err = edit.Content.ReadAll(); err != nil {
				log.Fatal(err)
			}
			fmt.Printf("%s: %q\n", edit.Path, config.Data)
		}
	}
	// Output:
	// applied
	// app/config.py: "import os\nRETRIES = 3\nTIMEOUT = 60\n"
	// already
}
