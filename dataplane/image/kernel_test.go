package image

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"
)

func FuzzKernelPackage(f *testing.F) {
	bzImage := append(make([]byte, 1024), "..stream1234"...)
	bzImage[setupSectorsAt] = 1
	binary.LittleEndian.PutUint32(bzImage[payloadOffsetAt:], 2)
	binary.LittleEndian.PutUint32(bzImage[payloadLengthAt:], 10)
	const modinfo = "license=GPL\x00depends=virtio,virtio_ring\x00name=virtio_blk\x00"
	if stream, _ := payload(bzImage); string(stream) != "stream" || len(dependsField(modinfo)) != 2 {
		f.Fatalf("the seeds gave the stream %q and the modules %q", stream, dependsField(modinfo))
	}
	f.Add(bzImage, modinfo)
	f.Add(bzImage[:1030], "depends=\x00")
	f.Fuzz(func(t *testing.T, packed []byte, info string) {
		if stream, ok := payload(packed); ok && !bytes.Contains(packed[512:], stream) {
			t.Errorf("the stream %q is not in the file after its boot sector", stream)
		}
		if names := dependsField(info); names != nil && !strings.Contains("\x00"+info+"\x00", "\x00depends="+strings.Join(names, ",")+"\x00") {
			t.Errorf("%q is not a whole field of %q", names, info)
		}
	})
}
