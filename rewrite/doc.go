// Package rewrite works out edits to Python code: bytes in, bytes out.
package rewrite
