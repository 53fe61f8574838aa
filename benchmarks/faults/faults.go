package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// fault is something that goes wrong. Its inject returns once the cause is over.
type fault struct {
	name   string
	weight int
	inject func(*round) error
}

// round is one fault with its dice. Each round has its own, so that what the cluster does in one cannot change the next.
type round struct {
	*rig
	dice *rand.Rand
	// lasts is how long a cause lasts that has a length, and story says what was done.
	lasts time.Duration
	story string
}

var (
	consuls     = func(r *rig) []*clustertest.Daemon { return r.consuls }
	nimbuses    = func(r *rig) []*clustertest.Daemon { return r.nimbuses }
	supervisors = func(r *rig) []*clustertest.Daemon { return r.supervisors }
)

var processFaults = []fault{
	{"kill-worker", 4, (*round).killWorker},
	{"pause-worker", 3, (*round).pauseWorker},
	{"kill-supervisor", 2, killOneOf(supervisors)},
	{"pause-supervisor", 2, pauseOneOf(supervisors)},
	{"kill-nimbus", 2, killOneOf(nimbuses)},
	{"pause-nimbus", 2, pauseOneOf(nimbuses)},
	{"kill-consul", 2, killOneOf(consuls)},
	{"pause-consul", 2, pauseOneOf(consuls)},
	{"kill-node", 2, (*round).killNode},
	{"pause-node", 2, (*round).pauseNode},
	{"rebalance", 2, (*round).rebalance},
	{"replace", 2, (*round).replace},
	{"kill-in-rollout", 2, (*round).killInRollout},
	{"panics", 2, switchOn(panicSwitch)},
	{"slow-sink", 2, switchOn(slowSwitch)},
	{"full-state-folder", 2, (*round).fillState},
}

var networkFaults = []fault{
	{"partition", 2, cutOff(100, true, true)},
	{"one-way-partition", 2, func(r *round) error {
		inward := r.dice.IntN(2) == 0
		return cutOff(100, inward, !inward)(r)
	}},
	{"packet-loss", 2, func(r *round) error { return cutOff(5+r.dice.IntN(25), true, true)(r) }},
}

// faultsFor lists each as often as its weight.
func faultsFor(o options) (faults []fault, _ error) {
	all, names := processFaults, []string{}
	if o.isolated {
		all = slices.Concat(all, networkFaults)
	}
	for _, f := range all {
		if names = append(names, f.name); o.only == "" || slices.Contains(strings.Split(o.only, ","), f.name) {
			faults = append(faults, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	for name := range strings.SplitSeq(o.only, ",") {
		if o.only != "" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("--only: %q is not one of %s", name, strings.Join(names, ", "))
		}
	}
	return faults, nil
}

// drawLength is mostly below the few seconds after which the cluster moves things, often above, and now and then above a worker's timeout.
func drawLength(dice *rand.Rand) time.Duration {
	between := func(least, most float64) time.Duration {
		return time.Duration((least + dice.Float64()*(most-least)) * float64(time.Second)).Round(10 * time.Millisecond)
	}
	switch roll := dice.IntN(40); {
	case roll < 26:
		return between(0.2, 2)
	case roll < 39:
		return between(3, 6)
	}
	return between(11, 16)
}

func pick[T any](r *round, from []T) T { return from[r.dice.IntN(len(from))] }

func (r *round) wait(what string, args ...any) {
	r.story = fmt.Sprintf(what, args...) + fmt.Sprint(" for ", r.lasts)
	time.Sleep(r.lasts)
}

// signalWorkers passes over a worker that has ended meanwhile.
func signalWorkers(s syscall.Signal, workers ...worker) {
	for _, w := range workers {
		_ = syscall.Kill(w.pid, s)
	}
}

func (r *round) killWorker() error {
	workers, err := r.workers()
	if err == nil {
		w := pick(r, workers)
		r.story = fmt.Sprint(w.topology, " on ", w.node)
		signalWorkers(syscall.SIGKILL, w)
	}
	return err
}

func (r *round) pauseWorker() error {
	workers, err := r.workers()
	if err == nil {
		w := pick(r, workers)
		signalWorkers(syscall.SIGSTOP, w)
		r.wait("%s on %s", w.topology, w.node)
		signalWorkers(syscall.SIGCONT, w)
	}
	return err
}

func killOneOf(kind func(*rig) []*clustertest.Daemon) func(*round) error {
	return func(r *round) error {
		d := pick(r, kind(r.rig))
		d.Signal(syscall.SIGKILL)
		r.wait("%s", d.Name)
		return r.restart(d)
	}
}

func pauseOneOf(kind func(*rig) []*clustertest.Daemon) func(*round) error {
	return func(r *round) error {
		d := pick(r, kind(r.rig))
		d.Signal(syscall.SIGSTOP)
		r.wait("%s", d.Name)
		d.Signal(syscall.SIGCONT)
		return nil
	}
}

// strikeNode sends a signal to a supervisor and its workers, and waits.
func (r *round) strikeNode(s syscall.Signal) (*clustertest.Daemon, []worker, error) {
	d := pick(r, r.supervisors)
	workers, err := r.workers()
	workers = slices.DeleteFunc(workers, func(w worker) bool { return w.node != d.Name })
	d.Signal(s)
	signalWorkers(s, workers...)
	r.wait("%s with %d workers", d.Name, len(workers))
	return d, workers, err
}

func (r *round) killNode() error {
	d, _, err := r.strikeNode(syscall.SIGKILL)
	return errors.Join(err, r.restart(d))
}

// pauseNode leaves, if the node is fenced meanwhile, old workers that wake up beside their successors.
func (r *round) pauseNode() error {
	d, workers, err := r.strikeNode(syscall.SIGSTOP)
	signalWorkers(syscall.SIGCONT, workers...)
	d.Signal(syscall.SIGCONT)
	return err
}

func (r *round) rebalance() error {
	name, workers, tasks := pick(r, topologies), 2+r.dice.IntN(3), 1+r.dice.IntN(5)
	args := []string{"rebalance", name, "--workers", fmt.Sprint(workers)}
	if name == exactlyOnce {
		args = append(args, "--tasks", fmt.Sprint("count=", tasks))
	}
	r.story = strings.Join(args[1:], " ")
	_, err := r.Run(args...)
	r.wanted[name] = shape{r.wanted[name].version, workers}
	return err
}

func (r *round) replace() error {
	r.story = pick(r, topologies)
	return r.submit(r.story, 3)
}

// killInRollout kills an old worker or a nimbus at some moment of a rebalance, which must go through all the same.
func (r *round) killInRollout() error {
	workers, err := r.workers()
	if err != nil {
		return err
	}
	w, d, ofWorker, after := pick(r, workers), pick(r, r.nimbuses), r.dice.IntN(2) == 0, time.Duration(r.dice.IntN(600))*time.Millisecond
	killed := make(chan error)
	go func() {
		if time.Sleep(after); ofWorker {
			signalWorkers(syscall.SIGKILL, w)
			killed <- nil
			return
		}
		d.Signal(syscall.SIGKILL)
		killed <- r.restart(d)
	}()
	_, err = r.Run("rebalance", w.topology, "--workers", "3")
	r.wanted[w.topology] = shape{r.wanted[w.topology].version, 3}
	if r.story = fmt.Sprintf("%s, %v into that of %s", d.Name, after, w.topology); ofWorker {
		r.story = fmt.Sprintf("a worker on %s, %v into that of %s", w.node, after, w.topology)
	}
	return errors.Join(err, <-killed)
}

func switchOn(name string) func(*round) error {
	return func(r *round) error {
		err := os.WriteFile(r.load.path(name), nil, 0o600)
		r.wait("both topologies")
		return errors.Join(err, os.Remove(r.load.path(name)))
	}
}

// fillState, where it could mount no file system, limits the size of the exactly-once workers' files to nothing.
func (r *round) fillState() error {
	if !r.isolated {
		workers, err := r.workers()
		limit := func(size string) {
			for _, w := range workers {
				if w.topology == exactlyOnce {
					err = errors.Join(err, command("prlimit", fmt.Sprint("--pid=", w.pid), "--fsize="+size+":"))
				}
			}
		}
		limit("0")
		r.wait("by a limit on files")
		limit("unlimited")
		return err
	}
	ballast, err := os.Create(r.load.path("state/ballast"))
	if err != nil {
		return err
	}
	for began, page := time.Now(), make([]byte, os.Getpagesize()); time.Since(began) < r.lasts; {
		if _, err := ballast.Write(page); err != nil { // and what the topology deletes is taken again
			time.Sleep(5 * time.Millisecond)
		}
	}
	r.story = fmt.Sprint("for ", r.lasts)
	return errors.Join(ballast.Close(), os.Remove(ballast.Name()))
}

// cutOff drops a percentage of the packets between one host and the others, or only one other.
func cutOff(percent int, inward, outward bool) func(*round) error {
	return func(r *round) (err error) {
		order := r.dice.Perm(len(hosts))
		victim, others := hosts[order[0]], []clustertest.Host{hosts[order[1]], hosts[order[2]]}[:1+min(r.dice.IntN(4), 1)]
		if inward {
			err = clustertest.Drop(victim, percent, others...)
		}
		for i := 0; i < len(others) && outward; i++ {
			err = errors.Join(err, clustertest.Drop(others[i], percent, victim))
		}
		r.wait("%d%% between %s and %v, inward %v, outward %v", percent, victim.Name, others, inward, outward)
		return errors.Join(err, clustertest.Heal(hosts))
	}
}
