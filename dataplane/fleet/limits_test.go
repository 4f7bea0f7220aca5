package fleet

import (
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/dataplane/catalog"
)

func TestLimitOfSilence(t *testing.T) {
	for silent, want := range map[time.Duration]string{5 * time.Second: "a", 5*time.Second + 1: "self"} {
		if got := fleetOf(host("a", 0, func(h *catalog.Host) { h.Silent = silent })).Place(Want{}); got[0] != want {
			t.Errorf("after %s: a create goes to %v", silent, got)
		}
	}
}
