package secrets

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"
)

func TestLimitsOfAValuesAge(t *testing.T) {
	var path string
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		value, _ := os.ReadFile(path)
		_, _ = fmt.Fprintf(w, `{"SecretString": %q}`, value)
	})
	path = r.file("")
	rotate := func(value string) {
		if err := os.Rename(r.file(value), path); err != nil {
			t.Fatal(err)
		}
	}
	for ref, within := range map[string]time.Duration{"file://" + path: time.Second, "aws-secretsmanager://token": 30 * time.Second} {
		rotate("old")
		r.want(ref, "old")
		rotate("new")
		r.clock = r.clock.Add(within - 1)
		r.want(ref, "old")
		r.clock = r.clock.Add(1)
		r.want(ref, "new")
	}
}
