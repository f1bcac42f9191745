//go:build linux

package chaos

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/issuerdiscovery/issuer-discovery/internal/address/route"
	"github.com/issuerdiscovery/issuer-discovery/internal/files/filewatch"
	"github.com/issuerdiscovery/issuer-discovery/test/harness"
)

// outage is a fault that lasts for several rotations. There is one at a time: a replica that restarts
// with neither its state nor its cluster can't know the cluster's keys.
type outage struct {
	name string
	// report is part of what /status must say of it.
	report string
	begin  func(*world) (end func())
}

func (w *world) outages() []outage {
	answering := func(fault http.HandlerFunc) func(*world) func() {
		return func(w *world) func() { return w.apiserver.answerWith(fault) }
	}
	all := []outage{
		{"no outage", "", func(*world) func() { return func() {} }},
		{"the apiserver is down", "connection refused", func(w *world) func() { return w.apiserver.stop() }},
		{"the apiserver hangs", "no answer within", answering(hang)},
		{"the apiserver answers 500", "answered 500", answering(fail)},
		{"the apiserver answers HTML", route.JWKSPath, answering(loginPage)},
		{"the apiserver's answer is endless", "limit of 1 MiB", answering(endlessBody)},
	}
	if w.configMaps {
		return append(all,
			outage{"the ConfigMaps can't be written", "cannot update", allowOnly("list")},
			outage{"the ConfigMaps can't be read", "cannot list", allowOnly("get")})
	}
	return append(all,
		outage{"the state's disk is full", "file too large", (*world).fillDisk},
		outage{"the state's directory is a file", "not a directory", (*world).blockStateDir})
}

// incident is a fault or an edit in the middle of a rotation.
type incident struct {
	name   string
	happen func(*world)
}

func incidents() []incident {
	return []incident{
		{"kill -9", (*world).kill},
		{"SIGTERM with a request under way", (*world).terminate},
		{"a key file cut within a key", func(w *world) { w.breakKeyFile(func() { w.pause(300 * time.Millisecond) }) }},
		{"a key file cut between keys", func(w *world) {
			w.writeInTwo(w.keyFile.path, w.keys(), len(w.keys())-(1+w.random.IntN(2))*len(w.signer.PublicPEM), sleep(slowWrite))
		}},
		{"kill -9 while the key file is cut", (*world).killWithBrokenKeyFile},
		{"a replaced certificate", (*world).replaceCertificate},
		{"a revocation, then kill -9", func(w *world) {
			w.revokeInList(w.compromise())
			w.kill()
		}},
		{"a half-written revocation list", func(w *world) {
			key := w.compromise()
			w.revokeInList(key)
			// The first part ends before it names the key. The writer pauses until the replicas take it for the whole list.
			content := w.revocations()
			w.writeWithPause(w.revokedFile, content, w.random.IntN(len(content)-len(key.ID)), sleep(2*filewatch.DebounceTime))
		}},
		{"a missing revocation list", func(w *world) {
			w.check(os.Remove(w.revokedFile))
			w.awaitReport(w.revokedFile)
			harness.ReplaceFile(w.t, w.revokedFile, w.revocations())
		}},
		{"a reverted revocation list", func(w *world) { w.revokeAndRevertList(func() {}) }},
		{"a reverted revocation list, then kill -9", func(w *world) { w.revokeAndRevertList(w.killOnceStored) }},
		{"a reverted revocation list, then SIGTERM", func(w *world) { w.revokeAndRevertList(w.terminateOnceStored) }},
		{"an old key file is restored", func(w *world) { w.restoreKeyFile(func() {}) }},
		{"kill -9, then an old key file is restored", func(w *world) { w.restoreKeyFile(w.kill) }},
	}
}

const (
	// slowWrite is long enough for a replica to see the first part, and too short for it to believe it.
	slowWrite = 130 * time.Millisecond
	// A file that ends cleanly and stands still for the debounce time, 500 ms, is rightly taken as whole.
	debounceLimit = filewatch.DebounceTime - 20*time.Millisecond
)

func sleep(d time.Duration) func() { return func() { time.Sleep(d) } }

// writeWithPause rewrites a file in place, and stops at an offset for as long as meanwhile takes.
func (w *world) writeWithPause(path string, content []byte, offset int, meanwhile func()) {
	file, err := os.Create(path)
	w.check(err)
	_, firstErr := file.Write(content[:offset])
	meanwhile()
	_, err = file.Write(content[offset:])
	w.check(errors.Join(firstErr, err, file.Close()))
}

// writeInTwo is writeWithPause for a file whose first part lacks something that is owed. Replicas owe the
// right keys only if the whole write takes less than debounceLimit.
func (w *world) writeInTwo(path string, content []byte, offset int, meanwhile func()) {
	w.truth.beginWrite(debounceLimit)
	w.writeWithPause(path, content, offset, meanwhile)
	if !w.truth.endWriteInTime() {
		w.t.Logf("the machine stalled in a write during %s, so keys go unchecked until the replicas catch up", w.step)
		time.Sleep(2 * time.Second)
		w.awaitKeys()
		w.awaitTenants()
		w.truth.endLateWrite()
	}
}

// breakKeyFile leaves the file unreadable for as long as meanwhile takes.
func (w *world) breakKeyFile(meanwhile func()) {
	content := w.keys()
	block := len(w.signer.PublicPEM)
	harness.ReplaceFile(w.t, w.keyFile.path, content[:w.random.IntN(len(content)/block)*block+1+w.random.IntN(block-2)])
	w.awaitReport(w.keyFile.path + " is stale")
	meanwhile()
	harness.ReplaceFile(w.t, w.keyFile.path, content)
}

func (w *world) killWithBrokenKeyFile() {
	if w.stateFault {
		// With neither, a replica rightly refuses to start.
		w.kill()
		return
	}
	w.awaitKeys()
	w.awaitStored()
	w.breakKeyFile(w.kill)
}

// takeRestart reports whether the victim may restart. A replica that can't read its state waits 30 s for it, so
// such an outage has only one restart.
func (w *world) takeRestart() bool {
	switch {
	case w.hadSlowRestart:
		w.skippedRestarts++
		return false
	case w.stateUnreadable:
		w.hadSlowRestart = true
		w.slowRestarts++
	}
	return true
}

func (w *world) kill() {
	if !w.takeRestart() {
		return
	}
	// Somewhere in this time the replica reads the rotation or the edit, and stores it.
	w.pause(filewatch.DebounceTime + 200*time.Millisecond)
	w.victim.term.Add(1)
	w.restart()
}

func (w *world) restart() {
	if w.stateFault {
		w.relistUnstored()
	}
	w.victim.Restart(w.t)
	if w.diskFull {
		w.limitFileSize(w.victim, 0)
	}
	w.victim.WaitReady(w.t)
	if w.config {
		// A fleet is ready once any issuer is, and without its state this one has to wait for its apiserver.
		w.await("the restarted replica to answer", func() error {
			return harness.Expect(http.StatusOK, w.client(w.victim), issuer+route.JWKSPath)
		})
	}
	w.victim.term.Add(1)
}

func (w *world) dial(r *replica) (*tls.Conn, error) {
	return tls.Dial("tcp", r.address, &tls.Config{RootCAs: w.ca.Pool(), ServerName: issuerHost})
}

func (w *world) terminate() {
	if !w.takeRestart() {
		return
	}
	conn, err := w.dial(w.victim)
	w.check(err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET "+route.JWKSPath+" HTTP/1.1\r\n")
	w.check(err)

	w.victim.term.Add(1)
	w.victim.Signal(w.t, syscall.SIGTERM)
	w.await("the listener to close", func() error {
		probe, err := net.Dial("tcp", w.victim.address)
		if err != nil {
			return nil
		}
		return errors.Join(probe.Close(), errors.New("it is open"))
	})
	headers := "Host: " + issuerHost + "\r\n"
	if w.rbac {
		headers += "Authorization: Bearer " + w.callerToken + "\r\n"
	}
	_, err = io.WriteString(conn, headers+"\r\n")
	w.check(err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	w.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	w.check(err)
	if !bytes.Contains(body, []byte(w.signer.ID)) {
		w.check(fmt.Errorf("the request under way got %s: %s", response.Status, body))
	}
	if code := w.victim.Wait(w.t).Code; code != 0 {
		w.check(fmt.Errorf("the exit code is %d", code))
	}
	w.restart()
}

func (w *world) replaceCertificate() {
	next := w.ca.Issue(w.t, issuerHost)
	w.check(os.WriteFile(w.certificate.CertFile, next.CertPEM[:w.random.IntN(len(next.CertPEM))], 0o600))
	w.awaitReport("the old one stays in use")
	w.check(os.WriteFile(w.certificate.CertFile, next.CertPEM, 0o600))
	w.pause(200 * time.Millisecond)
	harness.ReplaceFile(w.t, w.certificate.KeyFile, next.KeyPEM)
	for _, r := range w.replicas() {
		w.await("the new certificate", func() error {
			conn, err := w.dial(r)
			w.check(err)
			defer conn.Close()
			if !conn.ConnectionState().PeerCertificates[0].Equal(next.TLS.Leaf) {
				return errors.New("the old one is served")
			}
			return nil
		})
	}
}

// compromise publishes a key, for the caller to revoke.
func (w *world) compromise() *harness.Key {
	key := w.newKey()
	w.compromised = append(w.compromised[max(0, len(w.compromised)-2):], key)
	harness.ReplaceFile(w.t, w.keyFile.path, w.keys())
	w.awaitKeys(key)
	return key
}

// fillDisk makes every write to a file fail, even for root.
func (w *world) fillDisk() (end func()) {
	set := func(full bool, limit uint64) {
		w.diskFull = full
		for _, r := range w.replicas() {
			w.limitFileSize(r, limit)
		}
	}
	w.beginStateFault()
	set(true, 0)
	return func() { set(false, unix.RLIM_INFINITY) }
}

func (w *world) limitFileSize(r *replica, size uint64) {
	var limit unix.Rlimit
	w.check(unix.Prlimit(r.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(size, limit.Max)
	w.check(unix.Prlimit(r.PID(), unix.RLIMIT_FSIZE, &limit, nil))
}

// blockStateDir ends by putting back the state as it was, by then out of date.
func (w *world) blockStateDir() (end func()) {
	swap := func(blocked bool) {
		for _, r := range w.replicas() {
			if blocked {
				w.check(os.WriteFile(r.stateDir+".aside", nil, 0o600))
			}
			w.swapStateDir(r, r.stateDir+".aside")
		}
	}
	w.beginStateFault()
	w.stateUnreadable = true
	swap(true)
	return func() { swap(false) }
}

// swapStateDir takes one step, or the replica could make the directory anew in between.
func (w *world) swapStateDir(r *replica, other string) {
	w.check(unix.Renameat2(unix.AT_FDCWD, r.stateDir, unix.AT_FDCWD, other, unix.RENAME_EXCHANGE))
}
