package cloudauth_test

import (
	"log"

	"github.com/layerpatch/layerpatch/store"
	"github.com/layerpatch/layerpatch/store/cloudauth"
)

// No cloud is asked anything until the client opens an image in one of its registries.
func ExampleKeychain() {
	client, err := store.New(store.Options{Access: store.Access{Keychain: cloudauth.Keychain()}})
	if err != nil {
		log.Fatal(err)
	}
	_ = client // client.Open(ctx, ref)
	// Output:
}
