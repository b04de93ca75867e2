package testwheel

import "strings"

// Python returns the files that tell of a CPython such as 3.12.4 in a prefix, on x86_64 with glibc 2.36.
func Python(prefix, version string) map[string]string {
	name := "python" + version[:strings.LastIndex(version, ".")]
	return map[string]string{
		prefix + "/bin/python3":                                                "\x7fELF",
		prefix + "/include/" + name + "/patchlevel.h":                          `#define PY_VERSION "` + version + `"`,
		prefix + "/lib/" + name + "/os.py":                                     "",
		prefix + "/lib/" + name + "/_sysconfigdata__linux_x86_64-linux-gnu.py": "",
		prefix + "/lib/" + name + "/site-packages/README.txt":                  "",
		"usr/bin/ldd": "#!/bin/bash\necho 'ldd (Debian GLIBC 2.36-9) 2.36'\n",
	}
}
