// Command wordcount counts the words of files, or of standard input, with every word acked.
//
//	wordcount [--top N] [FILE...]
//
// It prints word<TAB>count, most frequent first and ties in byte order.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime"

	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
)

func main() {
	top := flag.Uint("top", 20, "print the `N` most frequent words, or all with 0")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: wordcount [--top N] [FILE...]\n\nWith no FILE, or when FILE is -, it reads standard input.")
		flag.PrintDefaults()
	}
	paths := parseArguments()

	cluster.Main("wordcount", func(b *topology.Builder) {
		cores := runtime.GOMAXPROCS(0)
		text := topology.AddSource(b, "text", func() *files { return &files{paths: paths} })
		words := topology.AddFunc(b, "split", split, text.Shuffle()).Parallelism(cores)
		counts := topology.AddBolt(b, "count", func() tally { return tally{} }, words.Fields("Word")).Parallelism(cores)
		topology.AddBolt(b, "rank", func() *ranking { return &ranking{top: *top, w: os.Stdout} }, counts.Global())
	})
}

// parseArguments returns the files, and lets flags stand after them too.
func parseArguments() (paths []string) {
	for args := os.Args[1:]; len(args) > 0; {
		_ = flag.CommandLine.Parse(args) // exits on an error
		rest := flag.Args()
		if used := len(args) - len(rest); len(rest) == 0 || used > 0 && args[used-1] == "--" {
			paths = append(paths, rest...)
			break
		}
		paths, args = append(paths, rest[0]), rest[1:]
	}
	if len(paths) == 0 {
		return []string{standardInput}
	}
	return paths
}
