//go:build !linux && !darwin

package store

// fileIdentity is unknown where any program can set all of a file's times.
func fileIdentity(string) string { return "" }
