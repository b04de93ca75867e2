//go:build !amd64 || purego

package inflate

type scratch struct{}

func fastest() kernels { return portable }
