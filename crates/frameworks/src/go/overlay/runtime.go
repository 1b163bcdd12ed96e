// flakelab adds this file to Go's runtime with -overlay. It only calls hooks, which time.go sets.
package runtime

import "unsafe"

var (
	// FlakelabGo may wrap the function of a new goroutine, and give one to call once that has been started.
	FlakelabGo func(run func()) (wrapped, then func())
	// FlakelabSelect is called before a select, and returns the case to try first, or -1.
	FlakelabSelect func(cases int) int
	// FlakelabWoke is called after a goroutine has really waited.
	FlakelabWoke func()
	// FlakelabCounted is called after the goroutines have been counted.
	FlakelabCounted func()
	// FlakelabRange is called before a loop over a map.
	FlakelabRange func()
	// FlakelabGetenv is called with the name of each variable that is read.
	FlakelabGetenv func(string)
)

// FlakelabGoroutine returns the ids of this goroutine and of the one that started it.
func FlakelabGoroutine() (id, parent uint64) {
	return getg().goid, getg().parentGoid
}

// FlakelabIsIdle tells whether no other goroutine runs, or has a timer within so many nanoseconds.
func FlakelabIsIdle(patience int64) bool {
	return sched.npidle.Load() == gomaxprocs-1 && runqempty(getg().m.p.ptr()) && timeSleepUntil()-nanotime() > patience
}

// A hook may allocate and sleep, which the runtime's own code must not.
func flakelabMayHook() bool {
	gp := getg()
	if gp != gp.m.curg || gp.m.locks != 0 || gp.m.mallocing != 0 || gp.m.preemptoff != "" {
		return false
	}
	var pcs [8]uintptr
	for _, pc := range pcs[:callers(1, pcs[:])] {
		if name := funcname(findfunc(pc)); name == "runtime.gcStart" || name == "runtime.gcBgMarkStartWorkers" {
			return false
		}
	}
	return true
}

func flakelabStarting(fn *funcval) (*funcval, func()) {
	if FlakelabGo == nil || fn == nil || !flakelabMayHook() {
		return fn, nil
	}
	wrapped, then := FlakelabGo(*(*func())(unsafe.Pointer(&fn)))
	return *(**funcval)(unsafe.Pointer(&wrapped)), then
}

func flakelabSelecting(cases int) int {
	if FlakelabSelect == nil || cases < 2 || !flakelabMayHook() {
		return -1
	}
	return FlakelabSelect(cases)
}

func flakelabWaited(since int64) {
	if nanotime()-since > 20_000 && flakelabMayHook() {
		FlakelabWoke()
	}
}

func flakelabRanging() {
	if FlakelabRange != nil && flakelabMayHook() {
		FlakelabRange()
	}
}

// Not 0 when the order of maps is pinned. That has to be known before the first map is made.
var flakelabMapSeed uint64

func flakelabReadMapSeed() {
	const prefix = "FLAKELAB_MAP_SEED="
	for n := argc + 1; argv_index(argv, n) != nil; n++ {
		if variable := gostringnocopy(argv_index(argv, n)); len(variable) > len(prefix) && variable[:len(prefix)] == prefix {
			for _, digit := range variable[len(prefix):] {
				flakelabMapSeed = flakelabMapSeed*10 + uint64(digit-'0')
			}
			flakelabMapSeed++
		}
	}
}

func flakelabHashKey(random uint64) uint64 {
	if flakelabMapSeed == 0 {
		return random
	}
	return flakelabMix(flakelabMapSeed)
}

// Each goroutine draws its own sequence, so that others do not disturb it.
var flakelabDraws [4096]struct{ goroutine, count uint64 }

func flakelabMapDraw() uint64 {
	id := getg().goid
	own := &flakelabDraws[id%uint64(len(flakelabDraws))]
	if own.goroutine != id {
		own.goroutine, own.count = id, 0
	}
	own.count++
	return flakelabMix(flakelabMapSeed<<32 + own.count)
}

func flakelabMix(value uint64) uint64 {
	for round := 0; round < 3; round++ {
		value = (value ^ value>>31) * 0x9e3779b97f4a7c15
	}
	return value ^ value>>32
}
