package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A child is this program, started again with its assignment in childVariable.
const childVariable = "ANCHOR_BENCH_CHILD"

// What a child prints, before it waits to be killed.
const (
	acted    = "acted"
	finished = "finished"
)

type assignment struct {
	Engine string
	Place  place
	ID     string
	World  ledger
}

// restart kills a process between its call and its commit, and times the next
// one from its start until it has the result.
func restart(ctx context.Context, s *site) (time.Duration, int, error) {
	dir, err := os.MkdirTemp("", "anchor-bench-")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(dir)
	a := assignment{Engine: s.name, Place: s.place, ID: newID(), World: ledger{Path: filepath.Join(dir, "ledger"), Hangs: true}}
	if _, err := runUntil(ctx, a, acted); err != nil {
		return 0, 0, err
	}
	a.World.Hangs = false
	took, err := runUntil(ctx, a, finished)
	if err != nil {
		return 0, 0, err
	}
	effects, err := a.World.count(a.ID)
	return took, effects, err
}

// runUntil starts a child, times it until it prints the word, and kills it.
func runUntil(ctx context.Context, a assignment, word string) (time.Duration, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	encoded, err := json.Marshal(a)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), childVariable+"="+string(encoded)), os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return 0, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	took := time.Since(began)
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if line != word+"\n" {
		return 0, fmt.Errorf("the child process printed %q, not %q", line, word)
	}
	return took, nil
}

// serveChild returns at once, unless this process is a child.
func serveChild() {
	encoded := os.Getenv(childVariable)
	if encoded == "" {
		return
	}
	if err := doAssignment(context.Background(), encoded); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	sayAndWait(finished)
}

func doAssignment(ctx context.Context, encoded string) error {
	var a assignment
	if err := json.Unmarshal([]byte(encoded), &a); err != nil {
		return err
	}
	e := latencyEngines[slices.IndexFunc(latencyEngines, func(e engine) bool { return e.name == a.Engine })]
	c, err := e.open(ctx, a.Place, a.World)
	if err != nil {
		return err
	}
	return doChecked(ctx, c, a.ID)
}

// sayAndWait never returns. The input closes only if the parent has died.
func sayAndWait(word string) {
	fmt.Println(word)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

// ledger is a world that outlives its callers: a file with a line for each effect.
type ledger struct {
	Path string
	// Hangs keeps the reply from the caller.
	Hangs bool
}

func (l ledger) act(id string) error {
	file, err := os.OpenFile(l.Path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, id)
	if err = errors.Join(err, file.Close()); err == nil && l.Hangs {
		sayAndWait(acted)
	}
	return err
}

func (l ledger) saw(id string) (bool, error) {
	n, err := l.count(id)
	return n > 0, err
}

func (l ledger) count(id string) (int, error) {
	text, err := os.ReadFile(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	return strings.Count(string(text), id+"\n"), err
}
