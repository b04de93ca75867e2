// Package mirror keeps patched copies of whole repositories. It knows tags and
// what became of them, and leaves layers to patch and registries to store.
//
// A run has three steps, and only the last one writes:
//
//	plan.go   list and select the tags, and refuse two that would write one
//	check.go  compare each with what its destination records, reading no layer
//	work.go   patch each distinct image that is left, and move its tags
//
// There is no local state. A stamp (stamp.go) says what a result was made from, and so whose
// it is (owner.go). It is an annotation of the result, or else in a record beside it (record.go).
package mirror
