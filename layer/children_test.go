package layer

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestChildrenAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, names := range []int{3, maxInserted / 2, maxInserted * 4} {
		got, want := new(children), map[string]*node{}
		for step := range names * 4 {
			name, n := fmt.Sprint(random.IntN(names)), new(node)
			if want[name] = n; step%4 == 3 {
				n = nil
				delete(want, name)
			}
			got.set(name, n)
			if probe := fmt.Sprint(random.IntN(names)); got.get(probe) != want[probe] {
				t.Fatalf("%s has another node after %d steps", probe, step)
			}
		}
		same := func(c child, name string) bool { return c.name == name && c.node == want[name] }
		if !slices.EqualFunc(got.list(), slices.Sorted(maps.Keys(want)), same) {
			t.Errorf("the list of %d names differs", names)
		}
	}
}
