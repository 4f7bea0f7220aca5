package firecracker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	ops "github.com/firecracker-microvm/firecracker-go-sdk/client/operations"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/driver"
	"github.com/paddock-sandbox/paddock/dataplane/driver/microvm"
	"github.com/paddock-sandbox/paddock/dataplane/netns"
)

// kernelArgs reboots through the keyboard controller, which ends Firecracker, and skips the search for devices that it lacks.
const kernelArgs = "reboot=k pci=off i8042.noaux i8042.nokbd 8250.nr_uarts=1 swiotlb=noforce"

// Launch implements microvm.VMM.
func (v *VMM) Launch(ctx context.Context, m *microvm.Machine, boot microvm.Boot) error {
	start := coldBoot
	if boot.Memory != "" {
		start = restore
		if err := checkMemorySize(boot); err != nil {
			return err
		}
	}
	j, err := v.makeJail(m, boot)
	if err != nil {
		return fmt.Errorf("making its jail: %w", err)
	}
	cmd, err := v.jailerCommand(m, j, boot)
	if err != nil {
		return err
	}
	if err := m.Net().AddTap(j.uid); err != nil {
		return err
	}
	if err := m.Exec(cmd); err != nil {
		return err
	}
	return withAPI(ctx, m, func(ctx context.Context, a api) error {
		if _, err := a.DescribeInstance(ops.NewDescribeInstanceParamsWithContext(ctx)); err != nil {
			return fmt.Errorf("waiting for Firecracker: %w", err)
		}
		if err := j.seal(); err != nil {
			return err
		}
		return start(ctx, a, boot)
	})
}

// checkMemorySize refuses memory that Firecracker would restore at its saved size, whatever the cgroup allows.
func checkMemorySize(boot microvm.Boot) error {
	info, err := os.Stat(boot.Memory)
	if err == nil && info.Size() != int64(boot.Resources.MemoryMB)<<20 {
		err = fmt.Errorf("the saved memory has %d bytes, and the guest is to have %d MiB", info.Size(), boot.Resources.MemoryMB)
	}
	return err
}

// drives lists the guest's disks in order: the ID of each, and its file in the jail.
func drives(boot microvm.Boot) (ids, files []string) {
	files = []string{rootFile}
	for _, disk := range boot.Disks {
		files = append(files, filepath.Base(disk))
	}
	for i := range files {
		ids = append(ids, fmt.Sprintf("disk%d", i))
	}
	return ids, files
}

func coldBoot(ctx context.Context, a api, boot microvm.Boot) error {
	_, err := a.PutMachineConfiguration(ops.NewPutMachineConfigurationParamsWithContext(ctx).WithBody(&models.MachineConfiguration{
		VcpuCount: new(int64(boot.Resources.CPUs)), MemSizeMib: new(int64(boot.Resources.MemoryMB)), TrackDirtyPages: true,
	}))
	if err != nil {
		return fmt.Errorf("setting its size: %w", err)
	}
	_, err = a.PutGuestBootSource(ops.NewPutGuestBootSourceParamsWithContext(ctx).WithBody(&models.BootSource{
		KernelImagePath: new(kernelFile), InitrdPath: initrdFile, BootArgs: boot.KernelArgs + " " + kernelArgs,
	}))
	if err != nil {
		return fmt.Errorf("setting its kernel: %w", err)
	}
	ids, files := drives(boot)
	for i, id := range ids {
		// With the synchronous engine no write is in flight once the guest is paused. Its flushes
		// are ignored: its disk does not outlive the host, and a pause makes its own durable copy.
		_, err := a.PutGuestDriveByID(ops.NewPutGuestDriveByIDParamsWithContext(ctx).WithDriveID(id).WithBody(&models.Drive{
			DriveID: &id, PathOnHost: &files[i], IsReadOnly: new(i == 0), IsRootDevice: new(false),
			IoEngine: new(models.DriveIoEngineSync), CacheType: new(models.DriveCacheTypeUnsafe), RateLimiter: diskRate(boot.Resources),
		}))
		if err != nil {
			return fmt.Errorf("adding its disk %q: %w", files[i], err)
		}
	}
	const iface = "net"
	_, err = a.PutGuestNetworkInterfaceByID(ops.NewPutGuestNetworkInterfaceByIDParamsWithContext(ctx).WithIfaceID(iface).WithBody(
		&models.NetworkInterface{IfaceID: new(iface), HostDevName: new(netns.Device), GuestMac: guestv1.GuestMAC}))
	if err != nil {
		return fmt.Errorf("adding its network device: %w", err)
	}
	if err := a.addBalloon(ctx); err != nil {
		return fmt.Errorf("adding its balloon: %w", err)
	}
	_, err = a.CreateSyncAction(ops.NewCreateSyncActionParamsWithContext(ctx).WithInfo(
		&models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)}))
	if err != nil {
		return fmt.Errorf("booting it: %w", err)
	}
	return nil
}

// restore replaces the saved disk rates before the guest runs.
func restore(ctx context.Context, a api, boot microvm.Boot) error {
	_, err := a.LoadSnapshot(ops.NewLoadSnapshotParamsWithContext(ctx).WithBody(&models.SnapshotLoadParams{
		MemFilePath: new(baseMemoryFile), SnapshotPath: new(baseDevicesFile), EnableDiffSnapshots: true,
	}))
	if err != nil {
		return fmt.Errorf("loading its memory: %w", err)
	}
	ids, _ := drives(boot)
	for _, id := range ids {
		_, err := a.PatchGuestDriveByID(ops.NewPatchGuestDriveByIDParamsWithContext(ctx).WithDriveID(id).WithBody(
			&models.PartialDrive{DriveID: &id, RateLimiter: diskRate(boot.Resources)}))
		if err != nil {
			return fmt.Errorf("limiting its disks: %w", err)
		}
	}
	return a.setState(ctx, models.VMStateResumed)
}

// diskRate always has both buckets: an empty one lifts a saved limit, where a missing one would keep it.
func diskRate(resources driver.Resources) *models.RateLimiter {
	perSecond := func(tokens int64) *models.TokenBucket {
		return &models.TokenBucket{Size: &tokens, RefillTime: new(int64(1000))}
	}
	return &models.RateLimiter{Bandwidth: perSecond(int64(resources.DiskMBps) << 20), Ops: perSecond(int64(resources.DiskIOPS))}
}
