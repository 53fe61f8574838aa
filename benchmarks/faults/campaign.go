package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

const (
	followEvery = 20 * time.Millisecond
	// recoverWithin is how long the output may stand still before the campaign gives up.
	recoverWithin = 2 * time.Minute
)

// campaign is the rig with all that watches it.
type campaign struct {
	*rig
	checker   *checker
	commander *commander
	gauges    gauges
	report    *report
	log       io.Writer
}

// conduct returns a report, also with an error, once the topologies have run.
func conduct(o options, log io.Writer) (_ *report, err error) {
	faults, err := faultsFor(o)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cmp.Or(o.keep, os.TempDir()), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(o.keep, "gale-faults-")
	if err == nil {
		o.load.Dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	o.load.Troubled = o.overloadFor == 0
	c := &campaign{log: log, gauges: gauges{map[string]float64{}, map[string]float64{}}}
	defer func() {
		if o.keep != "" || c.report != nil && (err != nil || !c.report.clean()) {
			fmt.Fprintln(log, "the logs and the output are in", dir)
		} else {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	gale, err := clustertest.BuildGale(o.load.Dir)
	if err != nil {
		return nil, err
	}
	c.rig = &rig{Cluster: clustertest.New(o.load.Dir, gale), options: o, wanted: map[string]shape{}}
	defer c.exitOnInterruption()()
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.begin(); err != nil {
		return nil, err
	}
	if c.report = newReport(o); o.overloadFor > 0 {
		c.report.Overload, err = c.overload()
		return c.report, err
	}
	c.report.Goodput, err = c.checker.awaitGoodput(o.steadyFor, goodputGrace)
	if err != nil || !c.report.Goodput.clean() { // a topology that cannot keep up would never recover from a fault
		return c.report, err
	}
	return c.report, c.end(c.runRounds(faults))
}

func (c *campaign) begin() error {
	if err := c.start(); err != nil {
		return err
	}
	c.load.Began = time.Now()
	c.checker, c.commander = newChecker(c.load), &commander{rig: c.rig, least: map[string]int{}}
	if err := errors.Join(c.submit(atLeastOnce, 3), c.submit(exactlyOnce, 3)); err != nil {
		return err
	}
	return clustertest.Await(c.atRest)
}

func (c *campaign) runRounds(faults []fault) error {
	ctx, stop := context.WithCancel(context.Background())
	var commanding sync.WaitGroup
	commanding.Go(func() { c.commander.keepCommanding(ctx) })
	defer commanding.Wait()
	defer stop()
	if _, err := c.catchUp(); err != nil {
		return err
	}
	for n := range c.rounds {
		r := &round{rig: c.rig, dice: rand.New(rand.NewPCG(c.seed, uint64(n)))}
		f := pick(r, faults)
		r.lasts = drawLength(r.dice)
		if err := c.runRound(n, f, r); err != nil {
			return fmt.Errorf("round %d, %s (%s): %w", n+1, f.name, r.story, err)
		}
	}
	return nil
}

func (c *campaign) runRound(n int, f fault, r *round) error {
	began := time.Now()
	if err := f.inject(r); err != nil {
		return err
	}
	over := time.Now()
	recovery, err := c.catchUp()
	if err != nil {
		return err
	}
	if err := clustertest.Await(c.atRest); err != nil {
		return c.report.blame(err)
	}
	rest := time.Since(over)
	c.report.add(f.name, recovery, rest)
	c.gauges.measure(c.rig, n)
	for _, d := range c.daemons() {
		if !d.Running() {
			return fmt.Errorf("%s has ended by itself", d.Name)
		}
	}
	fmt.Fprintf(c.log, "%s round %d: %s (%s): caught up after %.2f s, at rest after %.2f s\n", began.Format(time.TimeOnly), n+1, f.name, r.story, recovery.Seconds(), rest.Seconds())
	return clustertest.Await(func() error {
		lost, err := c.commander.audit()
		c.report.ForgottenCommands = append(c.report.ForgottenCommands, lost...)
		return err
	})
}

// catchUp waits until both outputs have all that is due now, and returns how long that took.
func (c *campaign) catchUp() (time.Duration, error) {
	began := time.Now()
	for due := c.load.dueBy(began); ; time.Sleep(followEvery) {
		if err := c.checker.follow(); err != nil || c.checker.reached() > due {
			return time.Since(began), err
		}
		if time.Since(began) > recoverWithin {
			return 0, fmt.Errorf("the output has not caught up in %v: %v", recoverWithin, c.checker)
		}
	}
}

// end lets the topologies finish and judges their output. After a failure it judges what was due by then, all that is missing of which counts as lost.
func (c *campaign) end(failure error) error {
	end := c.load.dueBy(time.Now())
	if failure == nil {
		end = c.load.dueBy(time.Now().Add(time.Second)) // by when every worker has seen the file
		failure = c.finishAt(end)
	}
	var err error
	c.report.verdict, err = judge(c.load, end)
	c.report.Commands, c.report.RefusedCommands, c.report.Most = c.commander.acknowledged, c.commander.refused, c.gauges.most
	c.report.Leaks = append(c.report.Leaks, c.gauges.leaks()...)
	return errors.Join(failure, err)
}

func (c *campaign) finishAt(end int64) error {
	if err := os.WriteFile(c.load.path(endFile), fmt.Appendln(nil, end), 0o600); err != nil {
		return err
	}
	for _, name := range topologies {
		err := clustertest.Await(func() error {
			status, err := c.status(name)
			if err == nil && status.State != "finished" {
				err = fmt.Errorf("%s has not finished: it is %s", name, status.State)
			}
			return err
		})
		if err != nil {
			return err
		}
		if _, err := c.Run("kill", name); err != nil {
			return err
		}
	}
	return c.report.blame(clustertest.Await(func() error { return c.strays(0) }))
}
