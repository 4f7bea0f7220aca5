package reconcile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/flows"
)

func TestLimitOfRules(t *testing.T) {
	for extra, want := range []string{"<nil>", "limit is 50 rules"} {
		if _, err := LoadRules(tempFile(t, strings.Repeat("x lookup example.com\n", 50+extra))); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d rules: got %v, want %s", 50+extra, err, want)
		}
	}
}

func TestLimitsOfAFinding(t *testing.T) {
	for _, count := range []int{8, 9} {
		p, long := newPlane(), strings.Repeat("x", 512)
		for i := range count {
			p.add(900+i, hostA, "command.started", "s", fields{"command": long + strings.Repeat("y", count-8)})
			p.connect(fmt.Sprint("s", i), portA2, site, 1000+i, 1000+i, nil)
		}
		p.connect("s", portA, site, 1000, 1010, nil)
		r, commands := p.open(t, Options{}), strings.Repeat(" "+long, 8)
		if count > 8 {
			commands = " (1 earlier commands)" + strings.Repeat(" "+long+"...", 8)
		}
		want(t, r, flow(portA, site, 990, 1050), "sandbox s"+commands)
		if got := answer(r, flow(portA2, site, 990, 1050)); strings.Count(got, " or ") != 8 {
			t.Errorf("of %d candidates: got %s", count, got)
		}
	}
}

func TestLimitsOfTime(t *testing.T) {
	const skew = 30
	p := newPlane()
	p.connect("s1", portA, site, 1000, 1010, nil)
	r := p.open(t, Options{})
	for extra, verdict := range []string{"sandbox s1", "unexplained"} {
		late := 1010 + 120 + skew + extra
		want(t, r, flow(portA, site, late, late), verdict)
		want(t, r, query(hostA, "s1.example.com", 1000-11-skew-extra), verdict)
	}
}

func TestLimitOfARulesTime(t *testing.T) {
	r := newPlane().open(t, Options{})
	for second, verdict := range map[int]string{-601: "unexplained", -600: "platform dns", logEnd + 600: "platform dns", logEnd + 601: "unexplained"} {
		want(t, r, flow(portA, "10.0.0.2:53", second, second).with(udp), verdict)
	}
}

func TestLimitOfListedAlarms(t *testing.T) {
	r := newPlane().open(t, Options{})
	for i := range 1001 {
		answer(r, flow(portA, fmt.Sprintf("198.18.%d.%d:443", i>>8, i&255), i, i))
	}
	if s := r.Conclude(); len(s.Unexplained) != 1000 || s.UnexplainedUnlisted != 1 {
		t.Errorf("got %d listed and %d more", len(s.Unexplained), s.UnexplainedUnlisted)
	}
}

func TestLimitsOfBytes(t *testing.T) {
	const logged = 1_000_000
	p := newPlane()
	p.connect("s1", portA, site, 1000, 1060, fields{"bytes_sent": fmt.Sprint(logged), "bytes_received": fmt.Sprint(logged)})
	for _, c := range []struct {
		from, to string
		packets  int64
		sampled  bool
		limit    int64
	}{
		{portA, site, 1, false, 2*logged + 256<<10 + headerBytes},
		{site, portA, 1, false, 2*logged + 8<<20 + headerBytes},
		{portA, site, 0, false, 2*logged + 256<<10 + logged/10 + 20*60},
		{portA, site, 1, true, 4*logged + 8<<20},
	} {
		for extra, verdict := range []string{"sandbox s1", "sandbox s1 excess"} {
			want(t, p.open(t, Options{}), flow(c.from, c.to, 1000, 1000).with(func(r *flows.Record) {
				r.Bytes, r.Packets, r.Sampled = c.limit+int64(extra), c.packets, c.sampled
			}), verdict)
		}
	}
}
