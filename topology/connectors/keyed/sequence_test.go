package keyed_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
)

// cardFiles writes two files in no order, with equal times and null cards. No card has two events of a kind at a time.
func cardFiles(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	auths, others := "", "id,t,card,kind,amount\n"
	const cards, kinds, times = 6, 3, 300
	for id, n := range random.Perm(cards * kinds * times)[:900] {
		card, kind, at, amount := n%cards, n/cards%kinds, march2024+n/cards/kinds, 1+random.IntN(12)
		if kind == 0 {
			auths += fmt.Sprintf(`{"id":%d,"t":%d,"card":%s,"kind":"auth","amount":%d}`+"\n",
				id, at, strings.Replace(fmt.Sprint(card), "0", "null", 1), amount)
		} else {
			others += fmt.Sprintf("%d,%d,%s,%s,%d\n",
				id, at, strings.Trim(fmt.Sprint(card), "0"), []string{"void", "capture"}[kind-1], amount)
		}
	}
	write(t, "auths.jsonl", auths, "others.csv", others)
}

const cardTables = `
create table a as from 'auths.jsonl';
create table v as from 'others.csv' where kind = 'void';
create table c as from 'others.csv' where kind = 'capture';
`

var sequenceCases = []struct{ name, steps, fields, sql string }{
	{"a missing last step", `{not: kind == "capture" && int(amount) >= auth.amount}`, "card auth.id",
		`select card, id from a where not exists (
			from c where c.card = a.card and c.t between a.t and a.t + 30 and c.amount >= a.amount)`},
	{"a missing middle step", `{not: kind == "void"}, {name: paid, where: kind == "capture"}`, "auth.id paid.id",
		`select a.id, c.id from a join c on c.card = a.card and c.t between a.t and a.t + 30
			where not exists (from v where v.card = a.card and v.t between a.t and c.t)
			and not exists (from c sooner where sooner.card = a.card and sooner.t >= a.t and sooner.t < c.t)`},
	{"three steps", `{name: void, where: 'int(amount) < auth.amount and kind == "void"'},
      {name: paid, where: kind == "capture" && amount > void.amount}`, "auth.id void.id paid.id",
		`select a.id, v.id, arg_min(c.id, c.t) from a
			join lateral (from v where v.card = a.card and v.t >= a.t and v.amount < a.amount
				order by t limit 1) v on true
			join c on c.card = a.card and c.t between v.t and a.t + 30 and c.amount > v.amount group by all`},
}

func TestSequencesAgreeWithDuckDB(t *testing.T) {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	for seed := range uint64(2) {
		t.Chdir(t.TempDir())
		cardFiles(t, seed)
		for _, c := range sequenceCases {
			answer, err := exec.Command(duckdb, "-no-stdin", "-list", "-noheader", "-nullvalue", "",
				"-c", cardTables+c.sql).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, answer)
			}
			write(t, "t.yaml", messyTopology("auths others", `type: sequence, with: {by: [card], time: t, within: 30s,
      steps: [{name: auth, where: kind == "auth"}, `+c.steps+"]}", 1+3*int(seed)))
			output := run(t, "t.yaml", "it", cacheSizeFor(seed))
			got, want := rowsOf(t, output, c.fields), plainRows(string(answer))
			if len(want) < 30 || !slices.Equal(got, want) {
				t.Errorf("%s with seed %d: got\n%s\nand DuckDB has\n%s", c.name, seed, got, want)
			}
		}
	}
}

const sequenceStart = `type: sequence, with: {by: [k], time: t, within: 10s, late: drop, steps: `

func TestASequenceContinuesInALaterRun(t *testing.T) {
	const first = `{"k":1,"t":1,"is":"a"}` + "\n" + `{"k":2,"t":2,"is":"a"}` + "\n" + `{"k":3,"t":3,"is":"a"}` + "\n"
	const second = `{"k":1,"t":2.5,"is":"b"}` + "\n" + `{"k":2,"t":5,"is":"b"}` + "\n" +
		`{"k":3,"t":14,"is":"b"}` + "\n"
	for step, want := range map[string][]string{
		`{name: b, where: is == "b"}`: {"", "", "2"},
		`{not: is == "b"}`:            {"1 2 3", "", ""},
	} {
		t.Chdir(t.TempDir())
		write(t, "t.yaml", oneBolt(sequenceStart+`[{name: a, where: is == "a"}, `+step+"]}", ""))
		for i, input := range []string{first, first, first + second} {
			write(t, "in.jsonl", input)
			got := rowsOf(t, run(t, "t.yaml", "it", config.StateURL("state")), "k")
			if strings.Join(got, " ") != want[i] {
				t.Errorf("with %s, run %d matched the keys %q, want %q", step, i+1, got, want[i])
			}
		}
	}
}

func TestAWindowCountsTheMatchesOfASequence(t *testing.T) {
	t.Chdir(t.TempDir())
	var input strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&input, `{"k":%d,"t":%d}`+"\n", i, i)
	}
	write(t, "in.jsonl", input.String(), "t.yaml", `
spouts: [{id: in, type: file, with: {paths: [in.jsonl]}, event_time: {field: t, lag: 0s}}]
bolts:
  - {id: alone, parallelism: 3, `+sequenceStart+`[{name: a}, {not: "true"}]}}
  - {id: it, type: window, with: {time: match_time, size: 1s}}
streams: [{from: in, to: alone}, {from: alone, to: it}]`)
	if got := strings.Count(run(t, "t.yaml", "it"), `"count":1}`); got != 3000 {
		t.Errorf("%d windows have their match", got)
	}
}

func TestMistakesInASequence(t *testing.T) {
	t.Chdir(t.TempDir())
	for steps, want := range map[string]string{
		`[{name: a}]`:                          "from 2 to 32 steps",
		`[{not: x}, {name: a}]`:                "the first step cannot be one that must not happen",
		`[{name: a}, {where: x}]`:              "step 2: it needs a name",
		`[{name: a}, {name: b, not: x}]`:       "step 2: a step with not takes no tuple",
		`[{name: a}, {name: a}]`:               `two fields called "a"`,
		`[{name: k}, {name: a}]`:               `two fields called "k"`,
		`[{name: a-b}, {name: a}]`:             "must be letters, digits and _",
		`[{name: a}, {not: x = 1}]`:            "to compare, write ==",
		`[{name: a}, {not: x && "a" && y}]`:    "it must give true or false",
		`[{name: a}, {name: b, wher: x == 1}]`: `unknown option "wher"`,
		`[a, b]`:                               "must be a map",
	} {
		write(t, "in.jsonl", "", "t.yaml", oneBolt(sequenceStart+steps+"}", ""))
		file, err := flux.Load("t.yaml")
		if err == nil {
			b := topology.NewBuilder("t")
			file.Define(b)
			_, err = b.Build(config.Defaults())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", steps, err, want)
		}
	}
}
