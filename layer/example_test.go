package layer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/google/go-containerregistry/pkg/crane"

	"github.com/layerpatch/layerpatch/layer"
)

func Example() {
	lower, err := crane.Layer(map[string][]byte{"etc/motd": []byte("hello"), "etc/old": nil})
	if err != nil {
		log.Fatal(err)
	}
	upper, err := crane.Layer(map[string][]byte{"etc/.wh.old": nil})
	if err != nil {
		log.Fatal(err)
	}

	fsys, err := layer.NewScanner(layer.Cache{}, 0).Open(context.Background(), lower, upper)
	if err != nil {
		log.Fatal(err)
	}
	defer fsys.Close()
	entries, _ := fsys.ReadDir("etc")
	for _, entry := range entries {
		content, _ := fsys.ReadFile("etc/" + entry.Name())
		fmt.Printf("%s: %s\n", entry.Name(), content)
	}
	// Output: motd: hello
}
