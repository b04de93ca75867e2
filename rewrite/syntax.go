package rewrite

import (
	"fmt"
	"path"

	"github.com/layerpatch/layerpatch/internal/pytoken"
)

// CheckSyntax refuses an edit that breaks a .py or .pyi file: one whose tokens
// and indentation were sound before, or that is new (before is nil), and are
// not sound after. It is no full parse, so it cannot catch every syntax error.
func CheckSyntax(name string, before, after []byte) error {
	if ext := path.Ext(name); ext != ".py" && ext != ".pyi" {
		return nil
	}
	if _, err := pytoken.Parse(after); err != nil && parses(before) {
		return fmt.Errorf("%s would no longer be valid Python: %w", name, err)
	}
	return nil
}

func parses(src []byte) bool {
	_, err := pytoken.Parse(src)
	return err == nil
}
