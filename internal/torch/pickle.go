package torch

import (
	"context"
	"slices"
	"strings"

	"github.com/layerpatch/layerpatch/internal/action"
	"github.com/layerpatch/layerpatch/internal/pytoken"
)

const (
	guardsFile          = "torch/_guards.py"
	cachedHashDecorator = "dataclass_with_cached_hash"

	// The body of the decorator's __reduce__, as [pySource.words] spells it.
	listFields   = "fields = dataclasses . fields self"
	allValues    = "field_values = tuple getattr self , f . name for f in fields"
	returnValues = "return self . __class__ , field_values"
)

// CachedHashPickle makes the __reduce__ that dataclass_with_cached_hash installs
// pass the constructor only the fields that it takes.
type CachedHashPickle struct{}

// Fingerprint implements [action.Action].
func (CachedHashPickle) Fingerprint() string { return action.Fingerprint("cached-hash-pickle", 1) }

// Apply implements [action.Action].
func (CachedHashPickle) Apply(_ context.Context, target action.Target) (action.Result, error) {
	src, err := readPython(target.Tree, guardsFile)
	if err != nil {
		return action.Failed(err)
	}
	if src == nil {
		return action.Unchanged(action.NotAffected, "there is no %s", guardsFile)
	}
	methods, err := installedReducers(src)
	if err != nil {
		return action.Failed(err)
	}
	for _, method := range methods {
		if err := fixReduce(src, method); err != nil {
			return action.Failed(err)
		}
	}
	switch {
	case len(methods) == 0:
		return action.Unchanged(action.NotAffected, "%s has no %s that installs a __reduce__", guardsFile, cachedHashDecorator)
	case len(src.splices) == 0:
		return action.Found([]string{guardsFile}, "%s pickles only the fields that the constructor takes", guardsFile)
	}
	return action.Changed(src.edit())
}

// installedReducers returns each __reduce__ that a function defines for some
// class, whatever that function is called.
func installedReducers(src *pySource) ([]*statement, error) {
	var methods []*statement
	for s := range pytoken.Walk(src.Body) {
		if src.defines(s, "__reduce__") && s.Parent != nil && src.keyword(s.Parent) != "class" && src.function(s) != nil {
			methods = append(methods, s)
		}
	}
	for decorator := range pytoken.Walk(src.Body) {
		if !src.defines(decorator, cachedHashDecorator) {
			continue
		}
		for s := range pytoken.Walk(decorator.Body) {
			words := src.words(s.Tokens)
			known := len(methods) > 0 && (slices.Contains(methods, s) || strings.HasSuffix(words, ". __reduce__ = __reduce__"))
			if strings.Contains(words, "__reduce") && !known && !isText(s) {
				return nil, src.unknown(s, "pickling is set up in an unknown way")
			}
		}
	}
	return methods, nil
}

func fixReduce(src *pySource, method *statement) error {
	body := slices.DeleteFunc(slices.Clone(method.Body), isText)
	if len(body) != 3 || !src.is(body[0], listFields) || !src.is(body[2], returnValues) {
		return src.unknown(method, "this __reduce__ has an unknown body")
	}
	values := body[1]
	if src.is(values, allValues+" if f . init") {
		return nil
	}
	if src.is(values, allValues) {
		in := slices.IndexFunc(values.Tokens, func(t pytoken.Token) bool { return src.Text(t) == "in" })
		if fields := values.Tokens[in+1]; src.Text(fields) == "fields" {
			src.replace(fields.End, fields.End, " if f.init")
			return nil
		}
	}
	return src.unknown(values, "this __reduce__ collects its fields in an unknown way")
}
