package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// policyVariable names the policy file of the plane in use. `paddock dev` sets it.
const policyVariable = "PADDOCK_POLICY"

func policyCommand() *cobra.Command {
	return group("policy", "Check a policy, ask what it allows, and tighten it", policyCheckCommand(), policyExplainCommand(), policySuggestCommand())
}

type fault struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
}

func policyCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Check a policy as the hosts would, and print each fault's file, line and cause",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			result := struct {
				Valid    bool     `json:"valid"`
				Projects []string `json:"projects"`
				Faults   []fault  `json:"faults"`
			}{Projects: []string{}, Faults: []fault{}}
			loaded, err := policy.Load(args[0])
			if err == nil {
				result.Valid = true
				for _, project := range loaded.Projects {
					result.Projects = append(result.Projects, project.Name)
				}
				return show(cmd, result, fmt.Sprintf("%s is valid, with the projects: %s", args[0], cmp.Or(strings.Join(result.Projects, ", "), "(none)")))
			}
			faults, ok := errors.AsType[policy.Errors](err)
			if !ok {
				return err
			}
			for _, each := range faults {
				result.Faults = append(result.Faults, fault(each))
				fmt.Fprintln(cmd.ErrOrStderr(), printable(each.Error()))
			}
			if err := show(cmd, result); err != nil {
				return err
			}
			return exitStatus(1)
		},
	}
}

// explanation is what a project's policy does with a connection.
type explanation struct {
	Project   string   `json:"project"`
	Host      string   `json:"host"`
	Port      uint16   `json:"port"`
	Allowed   bool     `json:"allowed"`
	Ask       bool     `json:"ask"`
	Rule      string   `json:"rule"`
	Learned   bool     `json:"learned"`
	Inspected bool     `json:"inspected"`
	Secrets   []string `json:"secrets"`
}

func policyExplainCommand() *cobra.Command {
	var file, name string
	cmd := &cobra.Command{
		Use:   "explain HOST:PORT",
		Short: "Say whether a policy allows a connection, and by which rule",
		Long:  "Say whether a policy allows a connection, and by which rule. The port is 443 if left out. No name is resolved.",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, port, err := parseDestination(args[0])
			if err != nil {
				return err
			}
			if file == "" {
				if file = os.Getenv(policyVariable); file == "" {
					return errors.New("give the policy's file as --policy, or in " + policyVariable)
				}
			}
			loaded, err := policy.Load(file)
			if err != nil {
				return err
			}
			project, ok := loaded.Project(name)
			if !ok {
				return fmt.Errorf("%s has no project %q: choose one with --project", file, name)
			}
			result := explainConnection(project, host, port)
			return show(cmd, result, result.lines()...)
		},
	}
	cmd.Flags().StringVar(&file, "policy", "", "the policy's file (default $"+policyVariable+")")
	cmd.Flags().StringVar(&name, "project", "default", "the project")
	return cmd
}

func parseDestination(text string) (host string, port uint16, err error) {
	if strings.Contains(text, "/") {
		return "", 0, fmt.Errorf("%q is a URL or a range: give one HOST:PORT", text)
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		host, portText = text, "443"
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || number == 0 {
		return "", 0, fmt.Errorf("%q is not a port from 1 to 65535", portText)
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return host, uint16(number), nil
	}
	if host, err = policy.NormalizeName(host); err != nil {
		return "", 0, fmt.Errorf("%q is not HOST:PORT: %w", text, err)
	}
	return host, uint16(number), nil
}

func explainConnection(project *policy.Project, host string, port uint16) explanation {
	decision := project.Egress.Decide(host, port)
	e := explanation{Project: project.Name, Host: host, Port: port, Allowed: decision.Allowed, Ask: decision.Ask, Rule: decision.Rule, Learned: decision.Learned, Secrets: []string{}}
	if e.Allowed {
		e.Inspected = project.Egress.Inspects(host)
		for _, secret := range project.Secrets {
			if secret.MatchesHost(host, port) {
				e.Secrets = append(e.Secrets, secret.Name)
			}
		}
	}
	return e
}

func (e explanation) lines() []string {
	verdict := map[bool]string{true: "allowed", false: "denied"}[e.Allowed]
	if e.Ask {
		verdict = "held"
	}
	lines := []string{fmt.Sprintf("%s is %s for project %q: %s", net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))), verdict, e.Project, e.Rule)}
	if _, err := netip.ParseAddr(e.Host); e.Allowed && err != nil {
		lines = append(lines, "The name must resolve to an address that is public or in private_ranges, and is not denied.")
	}
	if e.Inspected {
		lines = append(lines, "Each request's method and path must match an inspect block.")
	}
	if len(e.Secrets) > 0 {
		lines = append(lines, "The gateway ends its TLS, to fill in the secrets: "+strings.Join(e.Secrets, ", "))
	}
	return lines
}

func policySuggestCommand() *cobra.Command {
	var since duration
	cmd := &cobra.Command{
		Use:   "suggest",
		Short: "Print the tightest allow list for what your project's sandboxes have reached",
		Args:  arguments(0, 0),
		RunE: withPlane(func(cmd *cobra.Command, plane *client.Client, _ []string) error {
			var params rest.SuggestEgressParams
			if since != 0 {
				params.Since = new(time.Now().Add(-time.Duration(since)))
			}
			suggestion, err := await(cmd, "reading the events", func() (rest.Suggestion, error) {
				return client.Result[rest.Suggestion](plane.API.SuggestEgress(cmd.Context(), &params))
			})
			if err != nil {
				return err
			}
			lines := []string{"allow = ["}
			for _, rule := range suggestion.Allow {
				lines = append(lines, fmt.Sprintf("  %q,", rule))
			}
			return show(cmd, suggestion, append(lines, "]")...)
		}),
	}
	cmd.Flags().Var(&since, "since", "look back only this far, such as 7d (default: all events)")
	return cmd
}
