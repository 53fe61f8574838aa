package main

import (
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == childCommand {
		main()
		return
	}
	m.Run()
}

func TestGalesRowsAreMeasuredAtATinySize(t *testing.T) {
	b := benchmark{Keys: 5000, MemoryMB: 512, Phase: 200 * time.Millisecond, Dir: t.TempDir()}
	figures, err := b.measureAll([]row{allRows[0], allRows[1], allRows[3]})
	if err != nil || len(figures) == 0 {
		t.Fatal(err)
	}
	for _, f := range figures {
		if f.Value <= 0 {
			t.Errorf("%s is %v", f.Name, f.Value)
		}
	}
}
