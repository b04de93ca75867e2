package rewrite

import "testing"

func TestCheckSyntaxRefusesOnlyNewDamage(t *testing.T) {
	for _, c := range []struct {
		name          string
		before, after []byte
		refused       bool
	}{
		{"m.py", []byte("f()"), []byte("f("), true},
		{"m.pyi", nil, []byte("if x:\ny\n"), true},
		{"m.py", []byte("f()"), []byte("g()"), false},
		{"m.py", []byte("f("), []byte("g("), false},
		{"m.txt", nil, []byte("f("), false},
	} {
		if err := CheckSyntax(c.name, c.before, c.after); (err != nil) != c.refused {
			t.Errorf("%s, %q to %q: %v", c.name, c.before, c.after, err)
		}
	}
}
