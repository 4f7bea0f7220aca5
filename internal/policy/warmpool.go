package policy

import (
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// MaxWarmPool is as many sandboxes as a host runs by default.
const MaxWarmPool = 1000

// WarmPool has each host keep guests of a template running, for its project's next creates.
type WarmPool struct {
	// Template is a name with an optional tag, as a create gives it. The default tag is left out.
	Template string
	Size     int
}

var templateWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// IsTemplateWord reports whether text has the form of a template's or a snapshot's name, or of a tag.
func IsTemplateWord(text string) bool { return templateWord.MatchString(text) }

func (d *decoder) warmPools(blocks hcl.Blocks) (pools []WarmPool) {
	seen := map[string]int{}
	for _, block := range blocks {
		label, line := block.Labels[0], block.LabelRanges[0].Start.Line
		d.countRule(line)
		template := strings.TrimSuffix(label, ":default")
		if name, tag, tagged := strings.Cut(label, ":"); !IsTemplateWord(name) || tagged && !IsTemplateWord(tag) {
			d.errorf(line, `warm_pool%s: expected a template's name with an optional tag, such as "base" or "app:v2"`, shown(label))
		} else if strings.HasSuffix(label, ":disk") {
			d.errorf(line, "warm_pool%s: a pool holds guests that are restored with their memory, so leave out :disk", shown(label))
		} else if first, ok := seen[template]; ok {
			d.errorf(line, "duplicate warm_pool %q; the first is on line %d", template, first)
		} else {
			seen[template] = line
		}
		s := d.section(block.Body, []string{"size"})
		s.require(block, "size")
		pools = append(pools, WarmPool{Template: template, Size: s.positiveUpTo("size", 0, MaxWarmPool)})
	}
	return pools
}
