package cli

import (
	"testing"

	"github.com/paddock-sandbox/paddock/api/rest"
)

func TestAHostIsStrandedWithoutAReadyPeerOfItsPlatform(t *testing.T) {
	busy := rest.Host{HostID: "a", State: "ready", Platform: "x", Sandboxes: 1}
	for name, test := range map[string]struct {
		hosts []rest.Host
		want  bool
	}{
		"alone":            {[]rest.Host{busy}, true},
		"another platform": {[]rest.Host{busy, {HostID: "b", State: "ready", Platform: "y"}}, true},
		"a draining peer":  {[]rest.Host{busy, {HostID: "b", State: "draining", Platform: "x"}}, true},
		"a ready peer":     {[]rest.Host{busy, {HostID: "b", State: "ready", Platform: "x"}}, false},
		"empty":            {[]rest.Host{{HostID: "a", State: "ready", Platform: "x"}}, false},
		"gone":             {nil, false},
	} {
		if got := stranded(test.hosts, "a"); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
