package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
)

// workerVariable makes this program a worker, which reads a brief and then jobs
// from its standard input, and writes news to its standard output.
const workerVariable = "BSKYGUARD_SOAK_WORKER"

// A brief is what a worker needs before its first job.
type brief struct {
	Host    string
	Auth    xrpc.AuthInfo
	Ledger  string
	Root    *atproto.RepoStrongRef // of every target's thread
	Convo   string
	Retries int // within one call
	Gateway gatewayBrief
	Began   string // the createdAt of records that are asked for twice, byte for byte
}

// news is a write that the library told a worker was sent, or the end of a job.
type news struct {
	Name, ID string
	Done     bool
}

// A process is a running worker.
type process struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer
	doomed bool
}

func startProcess(ctx context.Context, b brief) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.CommandContext(ctx, self)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), workerVariable+"=1"), &p.stderr
	if p.in, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.out = json.NewDecoder(out)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	_ = json.NewEncoder(p.in).Encode(b) // If it has died, wait says why.
	return p, nil
}

// do reports whether the process lived to finish j.
func (p *process) do(j job, note func(news)) bool {
	if json.NewEncoder(p.in).Encode(j) != nil {
		return false
	}
	for {
		var n news
		if p.out.Decode(&n) != nil || n.Done {
			return n.Done
		}
		note(n)
	}
}

func (p *process) killAfter(d time.Duration) {
	p.doomed = true
	time.AfterFunc(d, func() { _ = p.cmd.Process.Kill() })
}

// wait lets the process end. One that failed by itself wrote why, and does not
// count as killed.
func (p *process) wait() (killed bool, err error) {
	if !p.doomed {
		_ = p.in.Close()
	}
	err = p.cmd.Wait()
	if p.stderr.Len() > 0 {
		return false, errors.New(strings.TrimSpace(p.stderr.String()))
	}
	return p.doomed, err
}
