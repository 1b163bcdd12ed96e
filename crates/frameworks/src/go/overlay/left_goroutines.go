// flakelab adds this file to package time with -overlay. A goroutine that its test tells to stop, but does not wait
// for, may run on into the next test. This keeps it until that test has got going.
package time

import (
	"runtime"
	"sync/atomic"
)

// How many goroutines are being kept, and how often they have been let go.
var flakelabKept, flakelabReleases atomic.Int64

// FlakelabEnd is called as a test's function returns.
func FlakelabEnd() {
	if test := flakelabCurrent(); test != nil {
		test.release()
		test.hasEnded.Store(true)
		if flakelab.mode == "watch" && test.running.Load() > 0 {
			test.note("leaves", "")
		}
	}
}

func flakelabLinger() {
	id, _ := runtime.FlakelabGoroutine()
	test := flakelabCurrent()
	if test == nil || test.goroutine == id || test.lingers.Add(1) > flakelabMostLingers {
		return
	}
	if at, depth := flakelabWhere(); at != "" && depth == 0 {
		test.keep()
	}
}

func (test *flakelabTest) keep() {
	flakelabKept.Add(1)
	defer flakelabKept.Add(-1)
	Sleep(Millisecond)
	for end := runtimeNano() + int64(flakelabLongestDelay); test.hasEnded.Load() && runtimeNano() < end; Sleep(Millisecond / 4) {
		if flakelabReleases.Load() > test.releases.Load() {
			return
		}
	}
}

// release lets the goroutines of earlier tests run, and gives them time to end.
func (test *flakelabTest) release() {
	if flakelab.mode != "left_threads" || test.releases.Load() != 0 {
		return
	}
	test.releases.Store(flakelabReleases.Add(1))
	// One may not have been scheduled yet, and the last one takes a moment to end.
	for tries, quiet := 0, 0; tries < 10 && quiet < 2; tries++ {
		Sleep(Millisecond)
		if quiet++; flakelabKept.Load() > 0 {
			quiet = 0
		}
	}
}

func flakelabCounted() {
	if test := flakelabCurrent(); test != nil {
		test.release()
	}
}
