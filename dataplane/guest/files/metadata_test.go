package files

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func FuzzMetadata(f *testing.F) {
	f.Add("X-Metadata-Owner:me\nx-metadata-b:\nContent-Type:\xff")
	f.Add("X-Metadata-:a\nX-Metadata-" + strings.Repeat("k", 246) + ":" + strings.Repeat("v", 3800))
	f.Fuzz(func(t *testing.T, lines string) {
		header := http.Header{}
		for line := range strings.SplitSeq(lines, "\n") {
			name, value, _ := strings.Cut(line, ":")
			header.Set(strings.ToLower(name), value)
		}
		metadata, _ := parseMetadata(header)
		size := 0
		for key, value := range metadata {
			size += len(metadataXattr + key + value)
			if key == "" || len(metadataXattr+key) > maxXattrName || size > maxMetadata || header.Get(metadataHeader+key) != value ||
				!strconv.CanBackquote(strings.ReplaceAll(value, "`", "")) {
				t.Errorf("accepted %q: %q", key, value)
			}
		}
	})
}
