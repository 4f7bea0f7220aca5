package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api/client"
	"github.com/paddock-sandbox/paddock/api/rest"
)

func hostCommand() *cobra.Command {
	return group("host", "See and retire the plane's hosts, with the admin key", hostListCommand(), hostDrainCommand(), hostRemoveCommand(), &cobra.Command{
		Use:   "undrain HOST...",
		Short: "Have drained hosts take sandboxes again",
		Args:  arguments(1, -1),
		RunE: asAdmin(func(cmd *cobra.Command, plane *client.Client, ids []string) error {
			return forEach(cmd, "reopening", ids, func(id string) (*http.Response, error) { return plane.API.UndrainHost(cmd.Context(), id) })
		}),
	})
}

func hostListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the hosts, and how full they are",
		Args:    arguments(0, 0),
		RunE: asAdmin(func(cmd *cobra.Command, plane *client.Client, _ []string) error {
			hosts, err := client.Result[[]rest.Host](plane.API.ListHosts(cmd.Context()))
			if err != nil {
				return err
			}
			return showTable(cmd, hosts, []string{"ID", "STATE", "ADDRESS", "SANDBOXES", "MEMORY", "SEEN", "VERSION", "PLATFORM"}, func(h rest.Host) []string {
				return []string{
					h.HostID, h.State, h.Address, fmt.Sprintf("%d/%d", h.Sandboxes, h.MaxSandboxes), fmt.Sprintf("%d/%d MiB", h.MemoryMB, h.MaxMemoryMB),
					(time.Duration(h.SilentSeconds) * time.Second).String() + " ago", h.Version, h.Platform,
				}
			})
		}),
	}
}

func hostDrainCommand() *cobra.Command {
	timeout := duration(15 * time.Minute)
	cmd := &cobra.Command{
		Use:   "drain HOST",
		Short: "Move a host's sandboxes to the others, with their processes, and wait until it is empty",
		Long: "Move a host's sandboxes to the others, with their processes, and wait until it is empty.\n" +
			"A sandbox for which no host of the same platform has room runs on where it is. The drain goes on if this command ends.",
		Args: arguments(1, 1),
		RunE: asAdmin(func(cmd *cobra.Command, plane *client.Client, args []string) error {
			if err := client.Check(plane.API.DrainHost(cmd.Context(), args[0])); err != nil {
				return err
			}
			warnIfAlone(cmd, plane, args[0], time.Duration(timeout))
			err := progress(cmd, "draining", func(io.Writer) error { return awaitEmpty(cmd.Context(), plane, args[0], time.Duration(timeout)) })
			if err != nil {
				return err
			}
			return show(cmd, args, args...)
		}),
	}
	cmd.Flags().Var(&timeout, "timeout", "how long to wait")
	return cmd
}

// warnIfAlone explains a drain that would otherwise seem to hang. A failure to look is left to the wait that follows.
func warnIfAlone(cmd *cobra.Command, plane *client.Client, id string, timeout time.Duration) {
	hosts, _ := client.Result[[]rest.Host](plane.API.ListHosts(cmd.Context()))
	if stranded(hosts, id) {
		cmd.PrintErrf("no other host of its platform is ready: waiting up to %s for one, or for its sandboxes to end\n", timeout)
	}
}

// stranded reports whether a host has sandboxes, and nowhere to move them.
func stranded(hosts []rest.Host, id string) bool {
	at := slices.IndexFunc(hosts, func(h rest.Host) bool { return h.HostID == id })
	return at >= 0 && hosts[at].Sandboxes > 0 && !slices.ContainsFunc(hosts, func(h rest.Host) bool {
		return h.HostID != id && h.State == "ready" && h.Platform == hosts[at].Platform
	})
}

// reportLag is the longest that a host takes to hear of a drain and then to report again.
const reportLag = 2500 * time.Millisecond

func awaitEmpty(ctx context.Context, plane *client.Client, id string, timeout time.Duration) error {
	for start := time.Now(); ; time.Sleep(followEvery) {
		hosts, err := client.Result[[]rest.Host](plane.API.ListHosts(ctx))
		if at := slices.IndexFunc(hosts, func(h rest.Host) bool { return h.HostID == id }); err == nil && at < 0 {
			return nil // it has left
		} else if err == nil {
			host := hosts[at]
			if current := host.State == "draining" && time.Since(start) > reportLag; host.Sandboxes == 0 && (current || host.State == "stopped") {
				return nil
			}
			err = fmt.Errorf("host %s is %s and still has %d sandboxes: does another of its platform have room?", id, host.State, host.Sandboxes)
		}
		if ctx.Err() != nil || time.Since(start) > max(timeout, reportLag+followEvery) {
			return errors.Join(err, ctx.Err())
		}
	}
}

func hostRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove HOST",
		Short: "Declare that a host has been terminated, and settle the sandboxes that ran on it",
		Long: "Declare that a host has been terminated. Each sandbox that ran on it is paused at its checkpoint, or ends as \"host lost\".\n" +
			"Be sure of it: a host that is only cut off would go on running a sandbox that can now be resumed elsewhere.",
		Args: arguments(1, 1),
		RunE: asAdmin(func(cmd *cobra.Command, plane *client.Client, args []string) error {
			lost, err := await(cmd, "removing", func() ([]rest.Status, error) {
				return client.Result[[]rest.Status](plane.API.RemoveHost(cmd.Context(), args[0]))
			})
			if err != nil {
				return err
			}
			return showTable(cmd, lost, nil, func(s rest.Status) []string {
				if s.CheckpointAt != nil {
					return []string{s.SandboxID, "paused as it was at " + localTime(*s.CheckpointAt)}
				}
				return []string{s.SandboxID, "ended: host lost"}
			})
		}),
	}
}
