//go:build !linux

package pagecache

import "os"

func release(*os.File, int64, int64) {}
