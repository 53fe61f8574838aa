package container

import (
	"math"
	"testing"
	"testing/fstest"
)

func machine(groups string, files map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(groups)}}
	for name, text := range files {
		root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return root
}

func TestLimitsComeFromTheCgroup(t *testing.T) {
	for _, c := range []struct {
		name, groups string
		files        map[string]string
		want         Limits
	}{
		{"no cgroups", "", nil, Limits{}},
		{"v2 in a namespace", "0::/\n",
			map[string]string{"cpu.max": "150000 100000", "memory.max": "1024"}, Limits{1.5, 1024}},
		{"v2 with no limits", "0::/\n", map[string]string{"cpu.max": "max 100000", "memory.max": "max"}, Limits{}},
		{"v2 with a tighter parent", "0::/pod/app\n",
			map[string]string{"pod/app/memory.max": "4096", "pod/memory.max": "2048"}, Limits{0, 2048}},
		{"v1 with the host's paths", "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n", map[string]string{
			"memory/memory.limit_in_bytes": "512", "cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000",
		}, Limits{0.5, 512}},
		{"v1 with no limits", "4:memory:/\n2:cpu:/\n", map[string]string{
			"memory/memory.limit_in_bytes": "9223372036854771712",
			"cpu/cpu.cfs_quota_us":         "-1", "cpu/cpu.cfs_period_us": "100000",
		}, Limits{}},
	} {
		if got := readLimits(machine(c.groups, c.files)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestANodeOffersTheLesserOfItsLimitAndItsMachine(t *testing.T) {
	l := Limits{Cores: 0.5, MemoryBytes: 512 << 20}
	got := [...]uint32{l.CPUs(), l.MemoryMB(8000), l.MemoryMB(256), Limits{}.MemoryMB(8000)}
	if want := [...]uint32{1, 512, 256, 8000}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzLimits(f *testing.F) {
	f.Add("0::/a/../..\n", "1 0")
	f.Fuzz(func(t *testing.T, groups, text string) {
		l := readLimits(machine(groups, map[string]string{"cpu.max": text, "memory.max": text}))
		if sum := l.Cores + l.MemoryBytes; sum < 0 || math.IsNaN(sum) || math.IsInf(sum, 0) {
			t.Errorf("got %+v", l)
		}
	})
}
