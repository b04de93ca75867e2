//go:build !amd64 || purego

package inflate

func fastest() kernels { return portable }
