package cli

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCommandsThatNeedNoPlane(t *testing.T) {
	for _, name := range []string{"E2B_DOMAIN", "E2B_API_URL", policyVariable} {
		t.Setenv(name, "")
	}
	good, bad := "../policy/testdata/full.hcl", filepath.Join(t.TempDir(), "bad.hcl")
	if err := os.WriteFile(bad, []byte("version = 1\nproject \"p\" {\n  egress {\n    allow = [\"https://example.com/\"]\n  }\n}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	ask := filepath.Join(t.TempDir(), "ask.hcl")
	if err := os.WriteFile(ask, []byte("version = 1\nproject \"default\" {\n  egress { mode = \"ask\" }\n}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		args   string
		status int
		want   string
	}{
		{"policy check " + good, 0, "is valid"},
		{"policy check " + bad, 1, bad + ":4: "},
		{"policy check --json " + bad, 1, `"line": 4`},
		{"policy check missing.hcl", 1, "missing.hcl"},
		{"policy explain --policy " + good + " DB.Example.com.:5432", 0, `db.example.com:5432 is allowed for project "default": allow "db.example.com:5432"`},
		{"policy explain --policy " + good + " uploads.corp.example.com", 0, `is denied for project "default": deny`},
		{"policy explain --policy " + good + " git.corp.example.com:443", 0, "secrets: git"},
		{"policy explain --policy " + good + " https://example.com", 1, "is a URL"},
		{"policy explain --policy " + good + " example.com:99999", 1, "not a port"},
		{"policy explain --policy " + ask + " example.com", 0, `is held for project "default"`},
		{"policy explain example.com", 1, "--policy"},
		{"sandbox list", 1, "paddock dev"},
		{"sandbox lst", 1, `unknown command "lst"`},
		{"sandbox exec only-an-id", 1, "usage: paddock sandbox exec ID"},
		{"sandbox create --timeout soon", 1, "positive duration"},
		{"run -e PADDOCK_UNSET_VARIABLE true", 1, "a variable that is set"},
		{"completion bash", 0, "__complete"},
	} {
		var out bytes.Buffer
		if status := Run(strings.Fields(test.args), strings.NewReader(""), &out, &out); status != test.status || !strings.Contains(out.String(), test.want) {
			t.Errorf("%s: got %d and %.300q, want %d and %q", test.args, status, &out, test.status, test.want)
		}
	}
}

func TestASandboxsArchiveWritesNothingOutside(t *testing.T) {
	outside := t.TempDir()
	for name, headers := range map[string][]tar.Header{
		"a parent":         {{Name: "../file"}},
		"an absolute path": {{Name: outside + "/file"}},
		"a symbolic link":  {{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "link/file"}},
		"a hard link":      {{Name: "link", Typeflag: tar.TypeLink, Linkname: "/etc/hosts"}},
	} {
		var buf bytes.Buffer
		archive := tar.NewWriter(&buf)
		for _, header := range headers {
			if err := archive.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		archive.Close()
		err := unpack(&buf, filepath.Join(outside, "destination"), io.Discard)
		if entries, _ := os.ReadDir(outside); err == nil || len(entries) != 1 {
			t.Errorf("%s: got %v, and the files %v", name, err, entries)
		}
	}
}
