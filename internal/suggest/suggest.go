// Package suggest guesses which word was meant by a mistyped one.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the word that typed is a slip or a part of, or "" if none is near enough.
func Nearest(typed string, words []string) string {
	typed = strings.ToLower(typed)
	best, limit := "", max(len(typed)/3, min(len(typed)-2, 2))
	for _, word := range words {
		distance := levenshtein.ComputeDistance(typed, strings.ToLower(word))
		if len(typed) >= 4 && strings.Contains(word, typed) {
			distance = min(distance, 2)
		}
		if distance <= limit {
			best, limit = word, distance-1
		}
	}
	return best
}
