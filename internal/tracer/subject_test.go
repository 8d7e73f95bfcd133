//go:build linux && (amd64 || arm64)

package tracer_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"

	"github.com/anchor-harness/anchor/internal/process"
	"github.com/anchor-harness/anchor/internal/tracer"
)

const subjectFlag = "-subject"

func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != subjectFlag {
		os.Exit(m.Run())
	}
	if err := subjects[os.Args[2]](os.Args[3:]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

var subjects = map[string]func(args []string) error{
	"timeout": func(args []string) error {
		began := time.Now()
		response, err := (&http.Client{Timeout: 80 * time.Second}).Get(args[0])
		if err == nil {
			return errors.Join(errors.New("an answer came"), response.Body.Close())
		}
		first := time.Since(began)
		time.Sleep(time.Hour)
		fmt.Println(int(first.Seconds()), time.Now().Unix()-began.Unix())
		return nil
	},

	// The runtime takes this call for work, and goes on napping beside it.
	"naps": func([]string) error {
		fmt.Println("ready")
		for {
			_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
		}
	},

	// These go around the vDSO.
	"raw-clock": func([]string) error {
		var precise unix.Timespec
		err := unix.ClockGettime(unix.CLOCK_REALTIME, &precise)
		var coarse syscall.Timeval
		err = errors.Join(err, syscall.Gettimeofday(&coarse))
		fmt.Println(precise.Sec, coarse.Sec, time.Now().Unix())
		return err
	},

	"sqlite": func(args []string) error {
		db, err := sql.Open("sqlite", "app.db?_pragma=busy_timeout(5000)&_pragma=journal_mode("+args[0]+")")
		if err != nil {
			return err
		}
		defer db.Close()
		for _, statement := range args[1:] {
			if _, err := db.Exec(statement); err != nil {
				fmt.Println(err)
			}
		}
		return nil
	},

	// harness runs a command, traced or not, and waits for it.
	"harness": func(args []string) error {
		start := process.Start
		if args[0] == "traced" {
			t, err := tracer.New(tracer.Config{})
			if err != nil {
				return err
			}
			start = func(ctx context.Context, spec process.Spec) (*process.Process, error) {
				p, err := t.Start(ctx, spec, nil)
				t.Advance(time.Hour)
				return p, err
			}
		}
		p, err := start(context.Background(), process.Spec{Command: args[1:], Output: os.Stdout})
		if err != nil {
			return err
		}
		fmt.Println("started")
		p.Wait()
		return nil
	},
}
