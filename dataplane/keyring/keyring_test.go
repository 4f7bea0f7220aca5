package keyring

import (
	"bytes"
	"testing"
)

func FuzzOpen(f *testing.F) {
	keys, err := New(map[int][]byte{1: NewDataKey(), 2: NewDataKey()})
	if err != nil {
		f.Fatal(err)
	}
	f.Add("row", []byte("data"), uint8(3), uint8(2))
	f.Add("", append([]byte{0, 0, 0, 1}, make([]byte, 28)...), uint8(20), uint8(0))
	f.Fuzz(func(t *testing.T, place string, data []byte, at, flip uint8) {
		sealed := keys.Seal(place, data)
		if got, err := keys.Open(place, sealed); err != nil || !bytes.Equal(got, data) {
			t.Errorf("got %q and %v, want %q", got, err, data)
		}
		changed := bytes.Clone(sealed)
		changed[int(at)%len(sealed)] ^= flip | 1
		for _, forged := range [][]byte{data, changed, sealed[:int(at)%len(sealed)], keys.Seal(place+"x", data)} {
			if _, err := keys.Open(place, forged); err == nil {
				t.Errorf("%x opened", forged)
			}
		}
	})
}
