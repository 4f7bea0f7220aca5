package reconcile

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/flows"
)

// FuzzInputs reads its text as each of the files that a reviewer gives.
func FuzzInputs(f *testing.F) {
	p := newPlane()
	p.add(900, hostA, "command.started", "s1", fields{"command": "c1"})
	p.connect("s1", portA, site, 1000, 1010, fields{"bytes_sent": "5"})
	p.connect("", site, portA2, 1000, -1, fields{"direction": "in"})
	p.add(1100, hostA, "sandbox.ended", "s1", nil)
	var log []byte
	for _, event := range *p {
		log = append(append(log, bytes.TrimSpace(flows.Marshal(event, ""))...), '\n')
	}
	for _, seed := range []string{
		string(log), builtIn, "a in icmp 10.0.0.0/8\r\nb lookup *.Example.com. # c", "i-1, 10.0.1.5; ::ffff:10.0.1.6\n10.0.2.9/24",
		`{"Reservations":[{"Instances":[{"InstanceId":"i-1","NetworkInterfaces":[{"Ipv6Addresses":[{"Ipv6Address":"fd00::1"}]}]}]}]}`,
		`[{"name":"a","networkInterfaces":[{"networkIP":"10.0.1.5"}]}]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkRules(t, text)
		checkInventory(t, text)
		checkLog(t, text)
	})
}

// checkRules checks that what a report shows of a rule is that rule.
func checkRules(t *testing.T, text string) {
	rules, err := parseRules("rules", text)
	if err != nil {
		if !strings.HasPrefix(err.Error(), "rules:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		return
	}
	for _, rule := range rules {
		if again, err := parseRules("rules", rule.name+" "+rule.text); err != nil || !slices.Equal(again, []Rule{rule}) {
			t.Errorf("%+v reads back as %+v, %v", rule, again, err)
		}
	}
}

func checkInventory(t *testing.T, text string) {
	var inv Inventory
	if err := inv.parse("hosts", text); err != nil {
		if !strings.HasPrefix(err.Error(), "hosts:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		return
	}
	for _, m := range inv.Machines {
		if m.label() == "" || slices.Contains(m.Addresses, netip.Addr{}) {
			t.Errorf("got %+v", m)
		}
	}
	for _, subnet := range inv.Subnets {
		if !subnet.IsValid() || subnet != subnet.Masked() || subnet.IsSingleIP() {
			t.Errorf("got the subnet %v", subnet)
		}
	}
}

func checkLog(t *testing.T, text string) {
	ledger, err := load(t.Context(), func(take func([]byte) error) error {
		for line := range strings.Lines(text) {
			if err := take([]byte(line)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return
	}
	for i := range ledger.connectionCount {
		if c := ledger.connection(i); c.end < c.start || c.logged[0] < 0 || c.logged[1] < 0 {
			t.Errorf("got %+v", c)
		}
	}
	if got := answer(newReconciler(ledger, Proof{}, Options{Skew: DefaultSkew}), flow(portA, site, 990, 1050)); strings.HasPrefix(got, "sandbox") && ledger.connectionCount == 0 {
		t.Errorf("got %q from a log of no connections", got)
	}
}
