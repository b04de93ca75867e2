// Package e2e tests the built command from outside, on real PyTorch in a real
// registry, and has other people's tools judge the results. It needs Linux,
// root and what hack/install-tools.sh installs:
//
//	go test -tags e2e -timeout 15m ./hack/e2e
//
// The first run builds the images of package fixture. A test starts with newLab.
// The harness is lab_test.go, run_test.go, report_test.go and rootfs_test.go.
package e2e
