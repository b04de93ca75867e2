// Distribution3 is version 3 of the Distribution registry, for the end-to-end
// tests. It has only the file system driver, since the clouds' SDKs take minutes to compile.
package main

import (
	"os"

	"github.com/distribution/distribution/v3/registry"
	_ "github.com/distribution/distribution/v3/registry/storage/driver/filesystem"
)

func main() {
	if registry.RootCmd.Execute() != nil {
		os.Exit(1)
	}
}
