// Package guestv1 is the protocol between a host and its guests: the Control
// service, generated from control.proto, and the addresses and plain HTTP
// routes described here.
package guestv1

const (
	// ProtocolVersion is what Init reports.
	ProtocolVersion = 1

	// Port is where the guest daemon serves HTTP/1.1. The E2B SDKs fix it.
	Port = 49983

	// EnvdVersion tells the E2B SDKs which features the guest daemon has.
	EnvdVersion = "0.6.13"

	// FilesDir is the in-memory directory that holds the files of an InitRequest.
	FilesDir = "/run/paddock"

	// DefaultPath is the PATH of a command whose template and caller set none.
	DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// When an InitRequest has ExtraCAsFile, the guest also makes CABundleFile: its
// image's own roots followed by those. The host need not send a bundle each time.
const (
	ExtraCAsFile = FilesDir + "/extra-cas.crt"
	CABundleFile = FilesDir + "/ca-bundle.crt"
)

// A GET of AWSCredentialsPath by a process in the guest is passed on to port 80
// of the host. Without TLS, the AWS SDKs take credentials only from loopback.
const AWSCredentialsPath = "/paddock/v1/credentials/aws"

// Every guest is alone on a link with its host, so all use the same addresses
// and a restored guest has nothing to reconfigure.
const (
	GuestAddr = "169.254.100.2"
	HostAddr  = "169.254.100.1"
	PrefixLen = 30
	GuestMAC  = "02:70:64:00:00:02"
	HostMAC   = "02:70:64:00:00:01"
)

// A GET of PortsPath followed by a port number, with "Connection: Upgrade" and
// PortUpgrade in the Upgrade header, is answered by 101 and then carries raw
// bytes to and from that port on the guest's loopback. Each direction closes on
// its own. The answer is 502 if nothing listens.
const (
	PortsPath   = "/paddock/v1/ports/"
	PortUpgrade = "paddock-port"
)

// A GET of ChangesPath, in a fresh guest that has a throw-away copy of a
// sandbox's disk as its third disk, gives a tar of that sandbox's changes.
//
// Paths come in depth-first order, each directory's names sorted by byte. Each
// has an optional entry ChangesOld+path, with the previous content of a
// modified or deleted regular file of at most ChangesSmallSize, and then an
// entry ChangesNew+path that has the PAX record PAXChange. The path has no
// leading slash; a directory's has a trailing one, and the root's is "./". A
// deleted path's entry is an empty regular file. The last entry is ChangesEnd:
// a stream without it was cut.
const (
	ChangesPath = "/paddock/v1/changes"

	// ChangesAgainstParam, set to "1", compares with the older copy on the
	// fourth disk rather than with the root image.
	ChangesAgainstParam = "against"

	// ChangesContentParam selects the content to send. The default is all of it.
	ChangesContentParam = "content"
	ChangesContentNone  = "none"  // headers only, and no ChangesOld entries
	ChangesContentSmall = "small" // nothing over ChangesSmallSize

	// ChangesSmallSize bounds the files that are worth a textual diff.
	ChangesSmallSize = 1 << 20

	ChangesOld = "old/"
	ChangesNew = "new/"
	ChangesEnd = "end"

	// ChangesError takes the place of ChangesEnd when the comparison could not
	// finish. Its content is the cause.
	ChangesError = "error"

	// PAXChange is ChangeAdded, ChangeModified or ChangeDeleted.
	PAXChange      = "PADDOCK.change"
	ChangeAdded    = "added"
	ChangeModified = "modified"
	ChangeDeleted  = "deleted"

	// PAXSize is the decimal size of a regular file whose content was left out.
	// Such an entry's own size is zero.
	PAXSize = "PADDOCK.size"

	// PAXSocket is "1" on the empty regular file that stands for a socket,
	// which tar has no type for.
	PAXSocket = "PADDOCK.socket"
)
