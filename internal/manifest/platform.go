package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// ParsePlatform reads OS/ARCH[/VARIANT] as users type it.
func ParsePlatform(text string) (v1.Platform, error) {
	platform, err := v1.ParsePlatform(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || platform.OS == "" || platform.Architecture == "" || strings.ContainsAny(platform.String(), ", ") {
		return v1.Platform{}, fmt.Errorf("a platform is OS/ARCH[/VARIANT], such as linux/arm64, not %q", text)
	}
	return *platform, nil
}

var (
	// goArch translates the names that uname prints, which container runtimes take too.
	goArch = map[string]string{"aarch64": "arm64", "x86_64": "amd64", "x86-64": "amd64"}
	// baseline is the variant that an image has if it names none.
	baseline = map[string]string{"arm64": "v8", "amd64": "v1"}
)

// Satisfies reports whether an image's platform is the chosen one.
func Satisfies(platform, chosen v1.Platform) bool {
	chosen.Architecture = cmp.Or(goArch[chosen.Architecture], chosen.Architecture)
	platform.Architecture = cmp.Or(goArch[platform.Architecture], platform.Architecture)
	platform.Variant = cmp.Or(platform.Variant, baseline[platform.Architecture])
	return platform.Satisfies(chosen)
}

// IsChosen reports whether a platform is one of the chosen ones. If none is chosen, all are.
func IsChosen(platform v1.Platform, chosen []v1.Platform) bool {
	return len(chosen) == 0 || slices.ContainsFunc(chosen, func(one v1.Platform) bool { return Satisfies(platform, one) })
}
