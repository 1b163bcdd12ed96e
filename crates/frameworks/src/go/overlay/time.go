// flakelab adds this file to package time with -overlay, because that is set up before any code of the project runs.
// It watches each test, or provokes it, as the variables named FLAKELAB_* say.
package time

import (
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	flakelabLongestDelay = 250 * Millisecond
	// No delay can use up a longer limit.
	flakelabPatience = Second
	// Of one test's events of one kind, so many are looked at.
	flakelabMostEvents  = 300
	flakelabMostLingers = 10
)

var flakelab struct {
	copy, directory string
	// The file for what is seen, or 0.
	notes     int
	variables string
	// "watch", or the name of a setting.
	mode, at string
	delay    Duration
	nth      int64
	boundary int64
	shift    atomic.Int64
	// By goroutine, its *flakelabTest.
	tests sync.Map
}

type flakelabTest struct {
	name                                     string
	goroutine                                uint64
	workers, reads, selects, ranges, lingers atomic.Int64
	// Held by the goroutine that is being delayed, which the other late ones wait for.
	turn               sync.Mutex
	left               Duration
	hasFired, hasEnded atomic.Bool
	// Its goroutines that have not ended, and the number of its release of those that earlier tests have left.
	running, releases atomic.Int64
	firedAt           atomic.Int64
	approach          sync.Once
	offset            atomic.Int64
	noted             sync.Map
}

func init() {
	// A test may start its own binary again, which must not be provoked too.
	take := func(name string) string {
		defer syscall.Unsetenv("FLAKELAB_" + name)
		value, _ := syscall.Getenv("FLAKELAB_" + name)
		return value
	}
	number := func(name string) int64 {
		value, _ := strconv.ParseInt(take(name), 10, 64)
		return value
	}
	it := &flakelab
	it.copy, _ = syscall.Getenv("FLAKELAB_COPY")
	it.directory, it.variables, it.mode, it.at = take("DIRECTORY"), take("VARIABLES"), take("MODE"), take("AT")
	it.delay, it.nth, it.boundary = Duration(number("DELAY"))*Millisecond, number("NTH"), number("BOUNDARY")
	runtime.FlakelabLeader = take("LOCKSTEP")
	if moment := number("MOMENT"); moment != 0 {
		seconds, _, _ := flakelabNow()
		it.shift.Store((moment - seconds) * 1e9)
	}
	if path := take("NOTES"); path != "" {
		it.notes, _ = syscall.Open(path, syscall.O_WRONLY|syscall.O_APPEND|syscall.O_CLOEXEC, 0)
	}
	if it.mode != "" {
		runtime.FlakelabGo = flakelabGo
	}
	switch it.mode {
	case "watch":
		runtime.FlakelabSelect, runtime.FlakelabRange, runtime.FlakelabGetenv = flakelabSelect, flakelabRange, flakelabGetenv
	case "stall":
		runtime.FlakelabSelect = flakelabSelect
	case "left_threads":
		runtime.FlakelabWoke, runtime.FlakelabCounted = flakelabLinger, flakelabCounted
	case "wake_delay":
		runtime.FlakelabWoke = flakelabWoke
	}
}

// FlakelabBegin is called by each test and subtest, in its own goroutine.
func FlakelabBegin(name string) {
	if id, _ := runtime.FlakelabGoroutine(); flakelab.mode != "" && name != "" {
		flakelab.tests.Store(id, &flakelabTest{name: name, goroutine: id, left: flakelab.delay})
	}
}

// Nil outside any test, and in a synctest bubble, whose clock is not the real one.
func flakelabCurrent() *flakelabTest {
	id, parent := runtime.FlakelabGoroutine()
	test, isKnown := flakelab.tests.Load(id)
	if !isKnown {
		test, isKnown = flakelab.tests.Load(parent)
	}
	if _, _, monotonic := flakelabNow(); !isKnown || monotonic == 0 {
		return nil
	}
	return test.(*flakelabTest)
}

func (test *flakelabTest) note(fields ...string) {
	line := test.name + "\t" + strings.Join(fields, "\t") + "\n"
	if _, isOld := test.noted.LoadOrStore(line, true); flakelab.notes > 0 && !isOld {
		syscall.Write(flakelab.notes, []byte(line))
	}
}

// The path as the user would write it, or "" for a library's file.
func flakelabPath(file string) string {
	if !strings.HasPrefix(file, flakelab.copy+"/") || strings.Contains(file, "/vendor/") || strings.Contains(file, "/zz_flakelab_") {
		return ""
	}
	if path, isBelow := strings.CutPrefix(file, flakelab.directory+"/"); isBelow {
		return path
	}
	return strings.TrimPrefix(file, flakelab.copy+"/")
}

// The project's outermost line and its innermost two, and how many frames of libraries lie inside those.
func flakelabWhere() (at string, depth int) {
	var pcs [48]uintptr
	var lines []string
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for frame, hasMore := frames.Next(); hasMore; frame, hasMore = frames.Next() {
		isOwn := strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "time.")
		if strings.HasSuffix(frame.Function, "flakelabTest).hold") || strings.HasSuffix(frame.Function, "flakelabTest).keep") {
			return "", 0
		} else if path := flakelabPath(frame.File); path != "" {
			lines = append([]string{path + ":" + strconv.Itoa(frame.Line)}, lines...)
		} else if len(lines) == 0 && (strings.HasPrefix(frame.Function, "testing.") || strings.HasPrefix(frame.Function, "log")) {
			return "", 0
		} else if len(lines) == 0 && !isOwn {
			depth++
		}
	}
	if len(lines) > 3 {
		lines = append(lines[:1], lines[len(lines)-2:]...)
	}
	return strings.Join(lines, ","), depth
}

func flakelabIsAt(at string) bool {
	wanted, _, _ := strings.Cut(flakelab.at, "#")
	return strings.HasSuffix(","+at, ","+wanted)
}

func flakelabLast(at string) string {
	return at[strings.LastIndex(at, ",")+1:]
}

func flakelabGo(run func()) (wrapped, then func()) {
	test := flakelabCurrent()
	if test == nil {
		return run, nil
	}
	id, _ := runtime.FlakelabGoroutine()
	flakelab.tests.LoadOrStore(id, test)
	if test.workers.Load() > flakelabMostEvents {
		return run, nil
	}
	at, depth := flakelabWhere()
	if at == "" {
		return run, nil
	}
	nth := test.workers.Add(1)
	if flakelab.mode == "watch" && nth < 10 {
		test.note("worker", strconv.Itoa(int(nth)))
		test.running.Add(1)
		inner := run
		run = func() {
			defer test.running.Add(-1)
			inner()
		}
	} else if flakelab.mode == "start_delay" && (flakelab.nth == 0 || flakelab.nth == nth) {
		return func() {
			test.hold()
			run()
		}, nil
	}
	if depth > 0 {
		return run, nil
	}
	return run, func() { test.pass("deadline", at) }
}

func flakelabTimerIsSet(length Duration) {
	if flakelab.mode != "watch" && flakelab.mode != "stall" || length > flakelabLongestDelay {
		return
	}
	if test := flakelabCurrent(); test != nil && test.reads.Add(1) <= flakelabMostEvents {
		if at, _ := flakelabWhere(); at != "" {
			test.pass("deadline", at)
		}
	}
}

// pass is called at each point at which a test could stall.
func (test *flakelabTest) pass(kind, at string) {
	test.release()
	if flakelab.mode == "watch" {
		test.note(kind, at)
	} else if flakelab.mode == "stall" && !strings.Contains(flakelab.at, "#") && flakelabIsAt(at) && !test.hasFired.Swap(true) {
		test.note("waits", flakelabLast(at))
		Sleep(flakelab.delay)
	}
}

func flakelabWoke() {
	id, _ := runtime.FlakelabGoroutine()
	if test := flakelabCurrent(); test != nil && test.goroutine != id {
		if at, depth := flakelabWhere(); at != "" && depth == 0 {
			test.hold()
		}
	}
}

// All of a test's goroutines share one delay. One that all others wait for patiently is let go, since holding it any
// longer would change nothing, and the next gets what is left.
func (test *flakelabTest) hold() {
	test.turn.Lock()
	defer test.turn.Unlock()
	for idle := 0; test.left > 0 && idle < 2; {
		began := runtimeNano()
		Sleep(Millisecond)
		if idle++; !runtime.FlakelabIsIdle(int64(flakelabPatience)) {
			idle = 0
			test.noteWhereItWaits()
		}
		test.left -= Duration(runtimeNano() - began)
	}
}

func (test *flakelabTest) noteWhereItWaits() {
	if flakelab.notes <= 0 || test.hasFired.Load() {
		return
	}
	all := make([]byte, 1<<20)
	_, own, _ := strings.Cut("\n"+string(all[:runtime.Stack(all, true)]), "\ngoroutine "+strconv.FormatUint(test.goroutine, 10)+" [")
	own, _, _ = strings.Cut(own, "\n\n")
	for _, line := range strings.Split(own, "\n\t") {
		if place, _, _ := strings.Cut(line, " +0x"); flakelabPath(place) != "" && !strings.HasPrefix(own, "run") {
			place, _, _ = strings.Cut(place, "\n")
			test.hasFired.Store(true)
			test.note("waits", flakelabPath(place))
			return
		}
	}
}

func flakelabSelect(cases int) int {
	test := flakelabCurrent()
	if test == nil || test.selects.Add(1) > flakelabMostEvents {
		return -1
	}
	at, depth := flakelabWhere()
	if at == "" || depth > 0 {
		return -1
	}
	if flakelab.mode == "watch" {
		for nth := 0; nth < cases && nth < 4; nth++ {
			test.note("choice", at+"#"+strconv.Itoa(nth))
		}
		return -1
	}
	// A select in a loop stalls again, up to the longest delay in all.
	_, first, isChoice := strings.Cut(flakelab.at, "#")
	if !isChoice || !flakelabIsAt(at) || Duration(test.offset.Add(int64(flakelab.delay))) > max(flakelabLongestDelay, flakelab.delay) {
		return -1
	}
	test.note("waits", flakelabLast(at))
	Sleep(flakelab.delay)
	nth, _ := strconv.Atoi(first)
	return nth
}

func flakelabRange() {
	if test := flakelabCurrent(); test != nil && test.ranges.Add(1) <= flakelabMostEvents {
		if at, depth := flakelabWhere(); at != "" && depth <= 1 {
			test.note("map", flakelabLast(at))
		}
	}
}

var flakelabOutsideTests flakelabTest

func flakelabGetenv(name string) {
	if strings.Contains(flakelab.variables, " "+name+" ") {
		test := flakelabCurrent()
		if test == nil {
			test = &flakelabOutsideTests
		}
		at, _ := flakelabWhere()
		test.note("variable", name, flakelabLast(at))
	}
}

// flakelabRead is given each reading of the time of day, and returns what to make of it.
func flakelabRead(seconds int64, nanoseconds int32, monotonic int64) (int64, int32) {
	if monotonic == 0 || flakelab.mode == "" && flakelab.shift.Load() == 0 {
		return seconds, nanoseconds
	}
	now := seconds*1e9 + int64(nanoseconds) + flakelab.shift.Load()
	if test := flakelabCurrent(); test != nil {
		now = test.read(now)
	}
	return now / 1e9, int32(now % 1e9)
}

func (test *flakelabTest) read(now int64) int64 {
	at, depth := "", 0
	if !test.hasFired.Load() && test.reads.Add(1) <= flakelabMostEvents {
		at, depth = flakelabWhere()
	}
	switch {
	case flakelab.mode == "tick":
		return test.tick(now, at)
	case at == "":
	case depth <= 2:
		test.pass("time", at)
	default:
		test.pass("library_time", at)
	}
	return now
}

// The clock starts just short of the boundary, stays there, and reaches it after the read at the chosen line.
func (test *flakelabTest) tick(real int64, at string) int64 {
	const runUp = int64(200 * Millisecond)
	test.approach.Do(func() { test.offset.Store(flakelab.boundary - runUp - real) })
	now := real + test.offset.Load()
	if since := test.firedAt.Load(); since != 0 {
		if at != "" && !test.hasFired.Swap(true) {
			test.note("reads", flakelabLast(at), strconv.FormatInt(real-since, 10))
		}
		return now
	}
	if now < flakelab.boundary+int64(2*Second) {
		now = min(now, flakelab.boundary-runUp/10+test.reads.Load()*1000)
	}
	if at != "" && flakelabIsAt(at) {
		test.note("reads", flakelabLast(at))
		test.offset.Store(max(test.offset.Load(), flakelab.boundary-real))
		test.firedAt.Store(real)
	}
	return now
}
