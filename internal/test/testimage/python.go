package testimage

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Distribution installs files into site as pip would, with METADATA and a RECORD.
func Distribution(site, name, version string, files map[string]string) []Entry {
	info := strings.ReplaceAll(name, "-", "_") + "-" + version + ".dist-info"
	files = maps.Clone(files)
	files[info+"/METADATA"] = fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version)
	var entries []Entry
	var record strings.Builder
	for _, file := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, File(path.Join(site, file), files[file]))
		record.WriteString(RecordRow(file, files[file]))
	}
	return append(entries, File(path.Join(site, info, "RECORD"), record.String()+info+"/RECORD,,\r\n"))
}

// RecordRow is a file's line in a RECORD.
func RecordRow(file, content string) string {
	if strings.HasSuffix(file, ".pyc") {
		return file + ",,\r\n"
	}
	sum := sha256.Sum256([]byte(content))
	return fmt.Sprintf("%s,sha256=%s,%d\r\n", file, base64.RawURLEncoding.EncodeToString(sum[:]), len(content))
}

// Torch installs a stand-in for torch into site: a few lines, with both faults in them.
func Torch(site string) []Entry { return Distribution(site, "torch", "2.10.0", TorchFiles()) }

// TorchFiles returns the stand-in's files.
func TorchFiles() map[string]string {
	return map[string]string{
		"torch/__init__.py": "\"\"\"A stand-in for torch.\"\"\"\n",
		"torch/version.py":  "__version__ = '2.10.0'\n",
		"torch/_dynamo/variables/torch.py": `def build_table():
    handlers = {}

    def register(*fns):
        def add(handler):
            for fn in fns:
                assert fn not in handlers, fn
                handlers[fn] = handler
            return handler

        return add

    register(len)(print)
    return handlers
`,
		"torch/_guards.py": `import dataclasses


def dataclass_with_cached_hash(cls):
    def __reduce__(self):
        fields = dataclasses.fields(self)
        field_values = tuple(getattr(self, f.name) for f in fields)
        return self.__class__, field_values

    cls.__reduce__ = __reduce__
    return dataclasses.dataclass(cls)
`,
		"torch/__pycache__/__init__.cpython-312.pyc":                "\x00bytecode",
		"torch/__pycache__/_guards.cpython-312.pyc":                 "\x00bytecode",
		"torch/_dynamo/variables/__pycache__/torch.cpython-312.pyc": "\x00bytecode",
	}
}
