package keeper

import "testing"

// The archive package's tests go past a lower value.
func TestLimitOfHolesIsTheManuals(t *testing.T) {
	if maxHoles != 32<<30 {
		t.Errorf("got %d bytes, want 32 GiB", maxHoles)
	}
}
