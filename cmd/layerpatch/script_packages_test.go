package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/layerpatch/layerpatch/internal/test/testwheel"
)

// startIndex serves the script's directory "index" as $PIP_INDEX_URL.
func startIndex(env *testscript.Env) {
	server := httptest.NewServer(testwheel.Index{Dir: filepath.Join(env.WorkDir, "index")})
	env.Defer(server.Close)
	for name, value := range testwheel.Environment(server.URL + "/simple") {
		env.Setenv(name, value)
	}
}

// scriptWheel writes a wheel whose one module has its file's name in it.
func scriptWheel(ts *testscript.TestScript, _ bool, args []string) {
	dir, file := filepath.Split(ts.MkAbs(args[0]))
	module, _, _ := strings.Cut(file, "-")
	ts.Check(os.MkdirAll(dir, 0o755))
	testwheel.Write(dir, file, map[string]string{module + "/__init__.py": "FROM = '" + file + "'\nFIXED = False\n"}, args[1:]...)
}

func scriptPython(ts *testscript.TestScript, _ bool, args []string) {
	for name, content := range testwheel.Python(args[1], "3.12.4") {
		file := filepath.Join(ts.MkAbs(args[0]), name)
		ts.Check(os.MkdirAll(filepath.Dir(file), 0o755))
		ts.Check(os.WriteFile(file, []byte(content), 0o755))
	}
}
