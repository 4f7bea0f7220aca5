package cli

import (
	"testing"
)

// The broker's tests go past a shorter one.
func TestLimitOfADrainByDefault(t *testing.T) {
	if got := serveCommand().Flags().Lookup("drain-timeout").DefValue; got != "30s" {
		t.Errorf("got %s", got)
	}
}
