//go:build linux && (amd64 || arm64)

package tracer

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anchor-harness/anchor/faults"
)

// network is what the tracer knows of a run's sockets. Each goes by its name in /proc, as "socket:[123]".
type network struct {
	sockets map[string]*socket
	// bound holds the Unix sockets that traced processes have bound.
	bound map[string]bool
	// listens says that one of them has opened a TCP port. Finding out whose a port is takes a millisecond or more.
	listens bool
	// servers are the local servers that workers have sent to, in that order.
	servers []string
	// asked holds the connections on which such a server may owe a reply.
	asked map[*socket]request
}

func newNetwork() network {
	return network{sockets: map[string]*socket{}, bound: map[string]bool{}, asked: map[*socket]request{}}
}

type socket struct {
	name, protocol string
	// peer is what a datagram socket is connected to, and server the local server that a stream is.
	peer   address
	server string

	listens, noDelay bool
	// losesReply says that the connection is cut when the next reply comes.
	losesReply, cut             bool
	receiveTimeout, sendTimeout time.Duration
}

func (n *network) socket(name string) *socket {
	if n.sockets[name] == nil {
		n.sockets[name] = &socket{name: name}
	}
	return n.sockets[name]
}

// speaks reports whether the socket, which the thread has under this descriptor, is of either version of a protocol.
func (s *socket) speaks(th *thread, fd uint64, protocol string) bool {
	if s.protocol == "" {
		s.protocol = th.protocol(fd)
	}
	return strings.HasPrefix(s.protocol, protocol)
}

// request is the latest thing that was asked of a server.
type request struct {
	proc *proc
	fd   uint64
	// until is when the wait for an answer ends, in real time, since some requests get none.
	until time.Time
}

func (n *network) ask(th *thread, fd uint64, s *socket) {
	patience := 2 * time.Second
	if s.peer.ip.IsValid() && !s.peer.onLoopback() {
		patience = 30 * time.Second
	}
	n.asked[s] = request{th.proc, fd, time.Now().Add(patience)}
}

// awaitsReply reports whether a server that no boundary owns has yet to answer.
func (n *network) awaitsReply() bool {
	for s, r := range n.asked {
		if time.Now().Before(r.until) && r.proc.descriptor(r.fd) == s.name {
			return true
		}
		delete(n.asked, s)
	}
	return false
}

// systemService matches the sockets that the C library and logging use by themselves.
var systemService = regexp.MustCompile(`/nscd/|^/dev/log$|^(/var)?/run/(systemd|dbus|avahi-daemon)/|^/var/lib/sss/`)

// sendAtOnce reports true if the thread has gone to set TCP_NODELAY, and will come to its call again. Without it the
// kernel may hold back the end of a request for 40 ms, in which both sides look idle and the clock would jump.
func (t *Tracer) sendAtOnce(th *thread, s *socket) bool {
	fd := th.call.args[0]
	if s.noDelay || th.proc.stubs == 0 || !s.speaks(th, fd, "TCP") {
		return false
	}
	s.noDelay = true
	if th.proc.setNoDelay(fd) {
		return false
	}
	th.detour(call{unix.SYS_SETSOCKOPT, arguments{fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, th.proc.stubs + oneAt, 4}}, nil)
	return true
}

// setNoDelay borrows the socket, which spares its thread two stops. Containers and kernels before 5.6 may refuse that.
func (p *proc) setNoDelay(fd uint64) (done bool) {
	if !syscall.ForkLock.TryRLock() { // a new child of the harness would keep the socket open for a while
		return false
	}
	defer syscall.ForkLock.RUnlock()
	owner, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return false
	}
	defer unix.Close(owner)
	borrowed, err := unix.PidfdGetfd(owner, int(int32(fd)), 0)
	if err != nil {
		return false
	}
	defer unix.Close(borrowed)
	return unix.SetsockoptInt(borrowed, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) == nil
}

func (t *Tracer) bind(th *thread) {
	if path := th.address(th.call.args[1], th.call.args[2], false).path; path != "" {
		th.onExit = func(result int64) { t.network.bound[path] = t.network.bound[path] || result == 0 }
	}
}

func (t *Tracer) listen(th *thread) {
	s := t.network.socket(th.descriptor(th.call.args[0]))
	s.listens = true
	if s.speaks(th, th.call.args[0], "TCP") {
		t.network.listens = true
		if th.proc.family.gate != nil {
			t.saw(Listened, "")
		}
	}
	t.sendAtOnce(th, s) // what it accepts inherits this
}

func (t *Tracer) connect(th *thread) {
	a := th.call.args
	s, to := t.network.socket(th.descriptor(a[0])), th.address(a[1], a[2], false)
	switch {
	case th.proc.family.gate == nil:
		t.sendAtOnce(th, s)
	case s.speaks(th, a[0], "UDP"):
		// This sends nothing, and is how programs find their own address, or sort those of a host.
		th.onExit = func(result int64) {
			switch {
			case result == 0:
				s.peer = to
			case result == failure(unix.ENETUNREACH) && to.ip.Port() == dnsPort && t.forbids(to):
				// On a machine that is offline, the query should still come, to tell which host is wanted.
				s.peer = to
				th.setResult(0)
			}
		}
	case t.forbids(to):
		t.refuse(th, to)
	case t.sendAtOnce(th, s):
	default:
		t.reach(th, s, a[0], to)
	}
}

// reach notes a connection to a local server that no boundary owns. It reports true if the thread will come to its call again.
func (t *Tracer) reach(th *thread, s *socket, fd uint64, to address) bool {
	remote := to.ip.IsValid() && !to.onLoopback()
	if !remote && !t.isLocalServer(th, to) {
		return false
	}
	if th.trapReads() {
		return true
	}
	if !remote {
		s.server = to.String()
		t.saw(Dialled, s.server)
	}
	s.peer = to
	t.network.ask(th, fd, s) // some servers speak first
	return false
}

func (t *Tracer) isLocalServer(th *thread, to address) bool {
	if to.path != "" {
		return !t.network.bound[to.path] && !systemService.MatchString(to.path)
	}
	if !to.ip.IsValid() || to.ip.Port() == dnsPort || t.config.Owned != nil && t.config.Owned(to.ip) {
		return false
	}
	return !t.network.listens || !slices.ContainsFunc(th.listeners(to.ip.Port()), func(name string) bool {
		s := t.network.sockets[name]
		return s != nil && s.listens
	})
}

func (t *Tracer) forbids(to address) bool {
	if !to.ip.IsValid() {
		return to.other != ""
	}
	return !to.onLoopback() && (t.config.Allowed == nil || !t.config.Allowed(to.ip.Addr()))
}

func (t *Tracer) refuse(th *thread, to address) {
	name := to.String()
	if host := th.proc.family.lookedUp; host != "" && to.ip.IsValid() {
		name += " (after looking up " + host + ")"
	}
	t.saw(Refused, name)
	th.skip(failure(unix.ECONNREFUSED))
}

// permits reports whether a datagram, or the first bytes of a TCP fast open, may go to an address. If not, it fails the call.
func (t *Tracer) permits(th *thread, to address) bool {
	f, host := th.proc.family, ""
	if to.ip.Port() == dnsPort {
		host = queriedHost(th.payload())
	}
	// A resolver tries a name again with each of its search domains added.
	if host != "" && f.lookedUp != "" && strings.HasPrefix(host, f.lookedUp+".") {
		host = f.lookedUp
	}
	routine := host != "" && isRoutineLookup(host)
	if host != "" && !routine {
		f.lookedUp = host
	}
	switch {
	case !t.forbids(to), host != "" && t.config.AllowedName != nil && t.config.AllowedName(host):
		return true
	case host == "":
		t.refuse(th, to)
		return false
	case !routine:
		t.saw(Refused, host)
	}
	th.skip(failure(unix.ECONNREFUSED))
	return false
}

// send acts on each call that writes to a socket.
func (t *Tracer) send(th *thread, fd uint64, name string) {
	th.proc.family.endRun()
	s, destinations := t.network.socket(name), th.destinations()
	if len(destinations) > 0 && !s.peer.ip.IsValid() && s.speaks(th, fd, "TCP") && !t.forbids(destinations[0]) {
		if t.reach(th, s, fd, destinations[0]) { // a fast open
			return
		}
	}
	if len(destinations) == 0 || th.call.nr == unix.SYS_SENDMMSG {
		destinations = append(destinations, s.peer)
	}
	for _, to := range destinations {
		if !t.permits(th, to) {
			return
		}
	}

	switch peer := s.peer.ip; {
	case s.cut:
		th.cutConnection(fd, nil)
	case s.server != "":
		t.sendToServer(th, fd, s)
	case peer.IsValid() && (!s.peer.onLoopback() || peer.Port() == dnsPort):
		if !th.trapReads() {
			t.network.ask(th, fd, s)
		}
	default:
		t.awaitSocket(th, s.sendTimeout)
	}
}

var requestLine = regexp.MustCompile(`^[A-Z]+ /\S* HTTP/1\.`)

func (t *Tracer) sendToServer(th *thread, fd uint64, s *socket) {
	n := &t.network
	if !slices.Contains(n.servers, s.server) {
		n.servers = append(n.servers, s.server)
		if s.peer.ip.IsValid() && requestLine.Match(th.payload()) {
			t.saw(WebServer, s.server)
		}
	}
	t.saw(LocalServer, s.server)
	server := "local server " + strconv.Itoa(slices.Index(n.servers, s.server)+1)
	step := faults.Step{
		Seam: faults.Store, Boundary: LocalServers, Name: "send to " + server, Action: "sends to " + server, Writes: true,
		Faults: faults.Of(faults.KillBefore, faults.Terminate, faults.Overtake, faults.LoseRequest, faults.LoseReply),
	}
	t.enter(th, step, func(fault faults.Kind) {
		if fault.Request() != faults.Now {
			s.cut = true
			outcome := failedWith(unix.ECONNRESET)
			th.onDeath = func() { t.abandon(th.proc.family, step, fault, outcome) }
			th.cutConnection(fd, func() { t.leave(th, step, fault, outcome, nil) })
			return
		}
		s.losesReply = s.losesReply || fault == faults.LoseReply
		// This comes first, since another thread may read the reply before this one is seen again.
		n.ask(th, fd, s)
		t.complete(th, step, fault, func() faults.Outcome { return faults.Outcome{} })
	})
}

// cutConnection shuts a socket down in place of the thread's call, which fails.
func (th *thread) cutConnection(fd uint64, then func()) {
	th.substitute(call{unix.SYS_SHUTDOWN, arguments{fd, unix.SHUT_RDWR}}, func(r *registers, _ int64) {
		r.setResult(failure(unix.ECONNRESET))
		if then != nil {
			then()
		}
	})
}

// receive acts on a call that reads or accepts, in a process that has the read filter.
func (t *Tracer) receive(th *thread) {
	fd := th.call.args[0]
	s := t.network.sockets[th.descriptor(fd)]
	if s == nil {
		return
	}
	if s.cut {
		th.cutConnection(fd, nil)
		return
	}
	t.awaitSocket(th, s.receiveTimeout)
	endWait := th.onExit
	th.onExit = func(result int64) {
		if endWait != nil {
			endWait(result)
		}
		if result >= 0 {
			delete(t.network.asked, s)
		}
		// The reply shows that the server has acted on the request.
		if result > 0 && s.losesReply {
			s.cut = true
			th.setResult(failure(unix.ECONNRESET))
		}
	}
}

func (t *Tracer) setSocketTimeout(th *thread) {
	a := th.call.args
	timeout, valid := duration(th.proc.words(a[3], 2), time.Microsecond)
	if !valid || timeout > 0 && th.trapReads() {
		return
	}
	s := t.network.socket(th.descriptor(a[0]))
	if option := uint32(a[2]); option == unix.SO_RCVTIMEO || option == unix.SO_RCVTIMEO_NEW {
		s.receiveTimeout = timeout
	} else {
		s.sendTimeout = timeout
	}
}

// awaitSocket follows a call on a socket that may have a timeout.
func (t *Tracer) awaitSocket(th *thread, timeout time.Duration) {
	if timeout > 0 && !t.resumeWait(th) {
		t.follow(th, &wait{waitCall: waitCall{result: failure(unix.EAGAIN)}, call: th.call, deadline: t.after(timeout)})
	}
}
