package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/tempdir"
	"github.com/anchor-harness/anchor/internal/testdb/cluster"
)

// exitPatience is how long the processes of a server that has been killed get to go.
const exitPatience = 5 * time.Second

// settings make a server quick to start, and quiet while the run's clock leaps. It has no port:
// its socket is in a directory that only its own user can enter, so it needs no password either.
var settings = []string{
	"listen_addresses=", "fsync=off", "full_page_writes=off", "wal_level=minimal", "max_wal_senders=0", "wal_init_zero=off", "wal_recycle=off",
	"autovacuum=off", "max_worker_processes=0", "max_logical_replication_workers=0", "jit=off",
	"checkpoint_timeout=1d", "bgwriter_delay=10s", "bgwriter_lru_maxpages=0", "wal_writer_delay=10s", "shared_buffers=16MB", "huge_pages=off",
}

// ioWorkersFrom is the first version that starts processes for its reads, unless told not to.
const ioWorkersFrom = 18

// local starts a server for each run, on a copy of one data directory.
type local struct {
	Config
	*cluster.Installation
	// dir is apart from the search's, which the server's user may be unable to enter.
	dir      *tempdir.Dir
	settings []string
	image    *cluster.Image
	// origin is nil if each run has to run the set-up for itself.
	origin *origin

	mu     sync.Mutex
	copies int
	spare  []string
}

func newLocal(ctx context.Context, c Config) (*local, error) {
	installation, err := cluster.Find()
	if err != nil {
		return nil, fmt.Errorf("--db %s: %w", Local, err)
	}
	l, err := emptyLocal(c, installation)
	if err != nil {
		return nil, err
	}
	if err := l.prepare(ctx); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

// emptyLocal returns one with a directory, and no image yet.
func emptyLocal(c Config, installation *cluster.Installation) (*local, error) {
	dir, err := tempdir.New(parentFor(installation.User), "postgres")
	if err != nil {
		return nil, err
	}
	if installation.User != 0 {
		if err := os.Chmod(dir.Path, 0o711); err != nil {
			return nil, errors.Join(err, dir.Remove())
		}
	}
	return &local{Config: c, Installation: installation, dir: dir, settings: settings}, nil
}

// parentFor returns "" for the usual temporary directory, unless the server's user cannot enter it or a socket's path there would be too long.
func parentFor(user uint32) string {
	const fallback, longest = "/tmp", 40
	dir, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil || len(dir) > longest {
		return fallback
	}
	for ; user != 0 && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return fallback
		}
	}
	return ""
}

func (l *local) prepare(ctx context.Context) error {
	empty := filepath.Join(l.dir.Path, "empty")
	if err := l.makeEmpty(ctx, empty); err != nil {
		return err
	}
	version, err := os.ReadFile(filepath.Join(empty, "PG_VERSION"))
	if err != nil {
		return err
	}
	if major, _ := strconv.Atoi(strings.TrimSpace(string(version))); major >= ioWorkersFrom {
		l.settings = append([]string{"io_method=sync"}, settings...)
	}
	if l.image, err = l.ReadImage(empty); err != nil {
		return err
	}
	if l.SetupSQL == "" {
		l.origin = &origin{catalog: &catalog{}}
		return nil
	}
	if err := l.image.CopyTo(l.servedDir()); err != nil {
		return err
	}
	if err := l.serve(ctx, func(url string) error { return l.study(ctx, url) }); err != nil || l.origin == nil {
		return err
	}
	l.image, err = l.ReadImage(l.servedDir())
	return err
}

func (l *local) servedDir() string { return filepath.Join(l.dir.Path, "data") }

// serve runs a server on servedDir, outside any run, for as long as use takes.
func (l *local) serve(ctx context.Context, use func(url string) error) error {
	server, err := l.Serve(ctx, l.dir.Path, l.settingsFor(l.servedDir())...)
	if err != nil {
		return err
	}
	return errors.Join(use(urlOf(l.servedDir())), server.Stop())
}

// study runs the set-up, and notes its result if a copy is as good as running it again.
func (l *local) study(ctx context.Context, url string) error {
	if err := runSetup(ctx, url, l.SetupSQL); err != nil {
		return err
	}
	conn, err := connect(ctx, url)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	origin, err := readOrigin(ctx, conn)
	if err != nil {
		return err
	}
	if stale, err := origin.goesStale(ctx, conn, l.SetupSQL, true); stale || err != nil {
		return err
	}
	l.origin = origin
	return nil
}

func (l *local) settingsFor(data string) []string {
	return append([]string{`unix_socket_directories="` + data + `"`}, l.settings...)
}

// urlOf leaves nothing to the caller's PG variables.
func urlOf(data string) string {
	return "postgres:///postgres?user=postgres&port=5432&sslmode=disable&connect_timeout=120&host=" + strings.ReplaceAll(url.QueryEscape(data), "+", "%20")
}

func (l *local) take(ctx context.Context, run faults.Run) (*database, error) {
	data := l.takeDir()
	if err := l.image.CopyTo(data); err != nil {
		return nil, err
	}
	log := filepath.Join(l.Dir, "postgres-"+filepath.Base(data)+".log")
	_ = os.Remove(log) // an earlier run's
	defer run.Busy()()
	exited, err := run.Start(faults.Server{Command: l.Command(data, l.settingsFor(data)...), Dir: data, Log: log, User: l.User})
	if err != nil {
		return nil, err
	}
	memory, err := cluster.Await(ctx, data, log, exited)
	if err == nil && l.origin == nil {
		err = runSetup(ctx, urlOf(data), l.SetupSQL)
	}
	if err != nil {
		return nil, err
	}
	return &database{url: urlOf(data), origin: l.origin, data: data, exited: exited, remove: func() error {
		l.returnDir(data, exited, memory)
		return nil
	}}, nil
}

func (l *local) takeDir() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.spare) - 1; last >= 0 {
		data := l.spare[last]
		l.spare = l.spare[:last]
		return data
	}
	l.copies++
	return filepath.Join(l.dir.Path, strconv.Itoa(l.copies))
}

// returnDir keeps a data directory for another run, once no process can write to it any more.
func (l *local) returnDir(data string, exited <-chan struct{}, memory cluster.Memory) {
	deadline := time.Now().Add(exitPatience)
	select {
	case <-exited:
	case <-time.After(exitPatience):
		return
	}
	for memory.InUse() {
		if time.Now().After(deadline) {
			return
		}
		time.Sleep(time.Millisecond)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spare = append(l.spare, data)
}

func (l *local) release(db *database, held *before) error {
	held.letGo()
	return db.discard()
}

func (l *local) keep(ctx context.Context, db *database) (source, error) {
	hangUp(db.conn)
	if err := cluster.ShutDown(ctx, db.data, db.exited); err != nil {
		return nil, err
	}
	image, err := l.ReadImage(db.data)
	if err != nil {
		return nil, err
	}
	kept, err := emptyLocal(l.Config, l.Installation)
	if err != nil {
		return nil, err
	}
	kept.settings, kept.image, kept.origin = l.settings, image, l.origin
	return kept, nil
}

func (l *local) close() error { return l.dir.Remove() }
