package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// The campaign submits its own binary, which here is that of the tests.
func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "--topology") || slices.Contains(os.Args, "--loopback") {
		main()
		return
	}
	os.Exit(m.Run())
}

func needConsul(t *testing.T) {
	if _, err := clustertest.FindConsul(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

// Campaigns run one at a time. Their input follows the clock and their workers are sessions, to each of which Linux may
// give as much CPU as to all the tests and daemons together, so two at once starve every other test of a small machine.
func campaignOf(t *testing.T, o options) *report {
	needConsul(t)
	var log strings.Builder
	o.keep, o.load.Rate = t.TempDir(), 500
	r, err := conduct(o, &log)
	if t.Log(log.String()); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAFewRoundsKeepUpAndLoseNothing(t *testing.T) {
	r := campaignOf(t, options{seed: 3, rounds: 6, steadyFor: 5 * time.Second})
	if !r.clean() || r.Rounds != 6 || r.Records == 0 || r.Commands == 0 || r.BadLetters == 0 {
		t.Errorf("%+v, with the goodput %+v", r, r.Goodput)
	}
}

func TestTheCheckerFindsPlantedBugs(t *testing.T) {
	r := campaignOf(t, options{seed: 1, rounds: 3, only: "panics", load: load{Planted: true}})
	if r.Lost == 0 || r.DuplicatedExactlyOnce == 0 || r.clean() {
		t.Errorf("%+v", r)
	}
}

func TestAnInterruptedCampaignLeavesNoWorker(t *testing.T) {
	needConsul(t)
	r := &rig{Cluster: clustertest.New(t.TempDir(), "")}
	cmd := exec.Command(os.Args[0], "--loopback", "--rounds", "1", "--rate", "10", "--keep", r.Dir)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	workers := func(some bool) func() error {
		return func() error {
			if pids := r.workerProcesses(); len(pids) > 0 != some {
				return fmt.Errorf("the workers are %v", pids)
			}
			return nil
		}
	}
	err := errors.Join(clustertest.Await(workers(true)), cmd.Process.Signal(os.Interrupt))
	if _ = cmd.Wait(); err != nil || cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("it has ended with %v: %v", cmd.ProcessState, err)
	}
	if err := clustertest.Await(workers(false)); err != nil {
		t.Error(err)
	}
}

func TestTheCheckerJudgesEachKindOfOutput(t *testing.T) {
	const sunk, counted = "\n0,0.\n1,0.\n2,1\n2,0.\n", "partition,offset,key,count\n0,0,7,0\n1,0,7,1\n"
	for _, test := range []struct {
		name, sunk, counted string
		want                verdict
	}{
		{"whole", sunk + "0,0.\n", counted + "2,0,8,0\n", verdict{DuplicatedAtLeastOnce: 1}},
		{"a record cut short", "0,0.\n1,0.\n2,0", counted + "2,0,8,0\n", verdict{Lost: 1}},
		{"a record missing", sunk, counted, verdict{Lost: 1}},
		{"state lost", sunk, counted + "2,0,7,1\n", verdict{DuplicatedExactlyOnce: 1}},
		{"state applied twice", sunk, counted + "2,0,7,3\n", verdict{Lost: 1}},
		{"a record twice", sunk, counted + "2,0,8,0\n2,0,8,1\n", verdict{DuplicatedExactlyOnce: 1}},
		{"a second header", sunk, counted + "2,0,8,0\npartition,offset,key,count\n", verdict{DuplicatedExactlyOnce: 1}},
	} {
		l := load{Dir: t.TempDir()}
		if os.WriteFile(l.path(sunkPrefix, 0), []byte(test.sunk), 0o600) != nil || os.WriteFile(l.path(countedFile), []byte(test.counted), 0o600) != nil {
			t.Fatal("the output cannot be written")
		}
		test.want.Records = 2 * partitions
		if got, err := judge(l, 1); err != nil || got != test.want {
			t.Errorf("%s: %+v, %v", test.name, got, err)
		}
	}
}
