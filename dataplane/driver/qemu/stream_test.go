package qemu

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

// extent notes how far a file was written.
type extent struct{ end uint64 }

func (e *extent) WriteAt(p []byte, offset int64) (int, error) {
	e.end = max(e.end, uint64(offset)+uint64(len(p)))
	return len(p), nil
}

func FuzzSplit(f *testing.F) {
	word := func(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
	name := func(text string) []byte { return append([]byte{byte(len(text))}, text...) }
	start := slices.Concat([]byte(streamMagic), []byte{sectionConfig, 0, 0, 0, 1, 'm', sectionCmd, 0, 1, 0, 1, 'c', sectionStart, 0, 0, 0, 1}, name("ram"), word(4),
		word(5*pageSize|flagSizes), name(ramBlock), word(4*pageSize), name("rom"), word(pageSize), word(flagEnd), []byte{sectionFooter, 0, 0, 0, 1, sectionEnd, 0, 0, 0, 1})
	end := slices.Concat(word(flagEnd), []byte{sectionFull}, []byte("devices"))
	f.Add(slices.Concat(start, word(flagZero), name("rom"), []byte{1}, word(flagZero), name(ramBlock), []byte{0}, word(pageSize|flagZero|flagSameBlock), []byte{0}, end))
	f.Add(slices.Concat(start, word(3*pageSize|flagPage), name(ramBlock), make([]byte, pageSize), end))
	f.Add(slices.Concat(start, word(3*pageSize|flagPage), name(ramBlock), make([]byte, pageSize), word(pageSize|flagSizes), name(ramBlock), word(pageSize), end))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var memory, again extent
		var devices, same bytes.Buffer
		size, err := split(bytes.NewReader(stream), &memory, &devices)
		if err != nil {
			return
		}
		if size < 0 || memory.end > uint64(size) {
			t.Errorf("wrote up to %d in a memory of %d bytes", memory.end, size)
		}
		// What is left is a stream too, and has no RAM.
		sameSize, err := split(bytes.NewReader(devices.Bytes()), &again, &same)
		if err != nil || sameSize != size || again.end != 0 || !bytes.Equal(same.Bytes(), devices.Bytes()) {
			t.Errorf("the rest, %x, splits into %x and %d bytes of RAM: %v", devices.Bytes(), same.Bytes(), again.end, err)
		}
	})
}
