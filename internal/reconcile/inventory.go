package reconcile

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Inventory is the reviewer's own list of the plane's hosts, which a host cannot leave by keeping no log.
type Inventory struct {
	Machines []Machine
	// Subnets hold nothing but hosts.
	Subnets []netip.Prefix
}

// Machine is an instance, known by its names, its addresses or both.
type Machine struct {
	Names     []string
	Addresses []netip.Addr
}

func (m Machine) label() string {
	if len(m.Names) > 0 {
		return m.Names[0]
	}
	return m.Addresses[0].String()
}

var instanceNames = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

// Load adds a file: the JSON of `aws ec2 describe-instances` or `gcloud compute instances list`,
// or lines that each have a subnet, or one machine's instance and addresses.
func (inv *Inventory) Load(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	return inv.parse(path, text)
}

func (inv *Inventory) parse(path, text string) (err error) {
	before := len(inv.Machines) + len(inv.Subnets)
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "{") || strings.HasPrefix(start, "["):
		if err = inv.addJSON(start); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	default:
		err = eachLine(path, text, inv.add)
	}
	if err == nil && len(inv.Machines)+len(inv.Subnets) == before {
		return fmt.Errorf("%s: the inventory names no machine and no subnet", path)
	}
	return err
}

func (inv *Inventory) add(words []string) error {
	var m Machine
	for _, word := range words {
		switch prefix, err := ParsePrefix(word); {
		case word == "":
		case err == nil && prefix.IsSingleIP():
			m.Addresses = append(m.Addresses, prefix.Addr())
		case err == nil:
			inv.Subnets = append(inv.Subnets, prefix)
		case instanceNames.MatchString(strings.ToLower(word)):
			m.Names = append(m.Names, strings.ToLower(word))
		default:
			return fmt.Errorf("%q is not an address, a subnet or an instance", word)
		}
	}
	if len(m.Names)+len(m.Addresses) > 0 {
		inv.Machines = append(inv.Machines, m)
	}
	return nil
}

// cloudInstance has the members of both clouds' instances.
type cloudInstance struct {
	InstanceID, Name, ID, PrivateIPAddress string
	NetworkInterfaces                      []struct {
		NetworkIP, IPv6Address string
		PrivateIPAddresses     []struct{ PrivateIPAddress string }
		IPv6Addresses          []struct{ IPv6Address string }
	}
}

func (inv *Inventory) addJSON(text string) error {
	var aws struct {
		Reservations []struct{ Instances []cloudInstance }
		NextToken    string
	}
	var instances []cloudInstance
	var into any = &aws
	if text[0] == '[' {
		into = &instances
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return err
	} else if aws.NextToken != "" {
		return errors.New("the inventory is truncated: it has a token for a next page")
	}
	for _, reservation := range aws.Reservations {
		instances = append(instances, reservation.Instances...)
	}
	for _, instance := range instances {
		words := []string{instance.InstanceID, instance.Name, instance.ID, instance.PrivateIPAddress}
		for _, nic := range instance.NetworkInterfaces {
			words = append(words, nic.NetworkIP, nic.IPv6Address)
			for _, each := range nic.PrivateIPAddresses {
				words = append(words, each.PrivateIPAddress)
			}
			for _, each := range nic.IPv6Addresses {
				words = append(words, each.IPv6Address)
			}
		}
		if err := inv.add(words); err != nil {
			return err
		}
	}
	return nil
}

// ParsePrefix reads a subnet, or an address as the subnet of itself alone.
func ParsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%q is not an address or a subnet", text)
	}
	return prefix.Masked(), nil
}

func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	}
	return string(data), err
}

// eachLine passes on the words of each line that has any before a #.
func eachLine(path, text string, take func(words []string) error) error {
	for i, line := range slices.Collect(strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }); len(words) > 0 {
			if err := take(words); err != nil {
				return fmt.Errorf("%s:%d: %w", path, i+1, err)
			}
		}
	}
	return nil
}
