package reconcile

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/flows"
)

const (
	// maxRules keeps the list short enough to read. Every report shows all of it.
	maxRules = 50
	// A client's port is above this. Without the check, a caller could reach any service by choosing its own port.
	lastServicePort = 1023
)

// builtIn has only the host's resolvers and the clouds' own services.
const builtIn = `
dns       out udp resolvers       53
dns       out tcp resolvers       53
time      out udp 169.254.169.123 123
time      out udp 169.254.169.254 123
metadata  out tcp 169.254.169.254 80
metadata  lookup  metadata.google.internal
`

// Rule explains traffic of a host that does not go through paddockd.
type Rule struct {
	name, text string
	inbound    bool
	protocol   uint8
	// remote is invalid for the host's resolvers.
	remote netip.Prefix
	port   uint16
	// lookup is a name, or a dot and a domain for all the names under it.
	lookup string
}

type ruleUse struct {
	host *Host
	rule int
}

func builtInRules() (rules []Rule) {
	for line := range strings.Lines(strings.TrimSpace(builtIn)) {
		rule, _ := parseRule(strings.Fields(line)) // a test reads each
		rules = append(rules, rule)
	}
	return rules
}

// LoadRules reads a file of lines such as "updates out tcp 10.0.5.7 443" and "updates lookup *.example.com".
func LoadRules(path string) ([]Rule, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	return parseRules(path, text)
}

func parseRules(path, text string) (rules []Rule, err error) {
	err = eachLine(path, text, func(words []string) error {
		if len(rules) == maxRules {
			return fmt.Errorf("the limit is %d rules, so that a reviewer can read them all", maxRules)
		}
		rule, err := parseRule(words)
		rules = append(rules, rule)
		return err
	})
	return rules, err
}

func parseRule(words []string) (rule Rule, err error) {
	rule.name = words[0]
	words = strings.Fields(strings.ToLower(strings.Join(words[1:], " ")))
	rule.text = strings.Join(words, " ")
	if len(words) == 2 && words[0] == "lookup" {
		rule.lookup = strings.TrimSuffix(words[1], ".")
		if domain, wild := strings.CutPrefix(rule.lookup, "*."); domain == "" || strings.Contains(domain, "*") {
			return rule, fmt.Errorf("%q is neither a name nor *. and a domain", words[1])
		} else if wild {
			rule.lookup = "." + domain
		}
		return rule, nil
	}
	if len(words) < 3 || words[0] != "out" && words[0] != "in" {
		return rule, errors.New("a rule is NAME out|in PROTOCOL ADDRESS PORT, or NAME lookup DOMAIN")
	}
	var ok bool
	if rule.protocol, ok = flows.ParseProtocol(words[1]); !ok {
		return rule, fmt.Errorf("%q is not tcp, udp, icmp or a protocol's number", words[1])
	}
	if rule.inbound = words[0] == "in"; words[2] != "resolvers" {
		if rule.remote, err = ParsePrefix(words[2]); err != nil {
			return rule, err
		}
	}
	port, err := strconv.ParseUint(strings.Join(words[3:], " "), 10, 16)
	if hasPorts(rule.protocol) && err != nil || !hasPorts(rule.protocol) && len(words) > 3 {
		return rule, errors.New("a rule for tcp or udp ends with one port, and any other with its address")
	}
	rule.port = uint16(port)
	return rule, nil
}

func hasPorts(protocol uint8) bool { return protocol == flows.TCP || protocol == flows.UDP }

func (r *Reconciler) applyRules(f *Finding, e ends) bool {
	return r.applyRulesAt(f, e.src.hostAt(f.Record), f.SrcPort, netip.AddrPortFrom(f.PacketDst, f.DstPort), e.dst) ||
		r.applyRulesAt(f, e.dst.hostAt(f.Record), f.DstPort, netip.AddrPortFrom(f.PacketSrc, f.SrcPort), e.src)
}

func (r *Reconciler) applyRulesAt(f *Finding, h *Host, port uint16, remote netip.AddrPort, known *address) bool {
	for i := 0; h != nil && i < len(r.options.Rules); i++ {
		rule := &r.options.Rules[i]
		if f.Kind == flows.Query && !rule.fitsQuery(f.Name) || f.Kind == flows.Flow && !rule.fitsFlow(h, f.Protocol, port, remote, known.nat) {
			continue
		}
		o := r.ruled[ruleUse{h, i}]
		if o == nil {
			o = &Traffic{Origin: Origin{Host: h.ID, Purpose: rule.name, Rule: rule.text}}
			r.ruled[ruleUse{h, i}] = o
		}
		o.add(f.Record)
		f.Class, f.Origin = Platform, &o.Origin
		return true
	}
	return false
}

func (rule *Rule) fitsQuery(name string) bool {
	return rule.lookup != "" && (name == rule.lookup || rule.lookup[0] == '.' && strings.HasSuffix(name, rule.lookup))
}

func (rule *Rule) fitsFlow(h *Host, protocol uint8, port uint16, remote netip.AddrPort, viaNAT bool) bool {
	client, server := port, remote.Port()
	if rule.inbound {
		client, server = server, client
	}
	switch {
	case rule.lookup != "" || rule.protocol != protocol:
		return false
	case hasPorts(protocol) && (server != rule.port || client <= lastServicePort && client != server):
		return false
	case !rule.remote.IsValid():
		return slices.Contains(h.resolvers, remote.Addr())
	}
	return rule.remote.Contains(remote.Addr()) || viaNAT && !rule.inbound && !rule.remote.Addr().IsLinkLocalUnicast()
}
