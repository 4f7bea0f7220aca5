// Package sdk runs the published E2B and Novita SDKs, unmodified, against a real plane, and the examples that use them.
package sdk

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var options = &rig.Options{}

// run runs a client program at the top of the repository, with the variables of `paddock dev` less those that are named.
func run(t *testing.T, without []string, name string, args ...string) string {
	t.Helper()
	p := rig.Shared(t, options)
	if _, err := exec.LookPath(filepath.Join(rig.Root(), ".tools/env/bin", name)); err != nil {
		t.Fatalf("%v: run `make test-setup`", err)
	}
	for _, variable := range without {
		args, name = append([]string{"-u", variable, name}, args...), "env"
	}
	cmd := p.Command(t, name, args...)
	cmd.Dir = rig.Root()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
	p.WantGuests(t)
	return string(out)
}

// byHostName leaves a client with the key, the domain and the root, as where there is wildcard DNS.
var byHostName = []string{"E2B_API_URL", "E2B_SANDBOX_URL"}

func pytest(t *testing.T, without []string, file string) {
	run(t, without, "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/sdk/python/"+file)
}

// The Firecracker suite runs this one too.
func TestARealJobOnEveryDriver(t *testing.T) { pytest(t, nil, "test_job.py") }

func TestPython(t *testing.T) { pytest(t, nil, "test_sync.py") }

func TestPythonAsync(t *testing.T) { pytest(t, byHostName, "test_async.py") }

func TestJavaScript(t *testing.T) { run(t, nil, "node", "--test", "tests/sdk/js/e2b.test.js") }

func TestNovita(t *testing.T) { run(t, byHostName, "node", "--test", "tests/sdk/js/novita.test.js") }

func TestExamples(t *testing.T) {
	want := map[string]string{
		"hello.py":               "hello from a sandbox",
		"checkpoint_rollback.py": "inline the rounding: the tests fail, so rolling back\nreject negative amounts: the tests pass, so keeping it\nchanged: pricing.py\n",
		"forked_evaluation.py":   "always left: 2\nalways right: 3\nalternate: 5\nthe original is still at step 0\n",
	}
	for _, path := range rig.Must(filepath.Glob(filepath.Join(rig.Root(), "examples/*.py")))(t) {
		name := filepath.Base(path)
		t.Run(name, func(t *testing.T) {
			if got := run(t, nil, "python", path); want[name] == "" || !strings.Contains(got, want[name]) {
				t.Errorf("got %q, want %q", got, want[name])
			}
		})
	}
}
