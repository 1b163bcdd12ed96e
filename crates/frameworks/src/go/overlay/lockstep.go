// flakelab adds this file to Go's runtime with -overlay. It has parallel tests take turns, in a fixed order. The race
// detector does not look into the runtime, so it takes none of this for synchronisation.
package runtime

// FlakelabLeader is "first" or "last", or empty if the tests are left to their own pace.
var FlakelabLeader string

const (
	// In nanoseconds: for a test that has ended or is waiting, and for one that only a busy machine may be holding up.
	flakelabLongestTurn = 5_000_000
	flakelabLongestWork = 100_000_000
	flakelabMostTurns   = 100
)

var flakelabTurns struct {
	lock mutex
	// Tickets: the next to be handed out, and the one whose turn it is.
	next, serving int
	since         int64
	// The tests that have paused and not gone on yet, and how many those were in all.
	paused, batch int
	firstOfBatch  int
	hasBegun      bool
	tests         [4096]flakelabPlayer
	// By ticket.
	holders [4096]guintptr
}

type flakelabPlayer struct {
	goroutine     uint64
	ticket, turns int
}

// FlakelabPause returns how many parallel tests have paused before this one.
func FlakelabPause() int {
	it := &flakelabTurns
	lock(&it.lock)
	if it.paused == 0 {
		it.batch = 0
	}
	it.paused++
	it.batch++
	it.firstOfBatch, it.hasBegun = -1, false
	place := it.batch - 1
	unlock(&it.lock)
	return place
}

// FlakelabResume waits for a parallel test's first turn.
func FlakelabResume(place int) {
	if FlakelabLeader == "" {
		return
	}
	it := &flakelabTurns
	lock(&it.lock)
	if it.firstOfBatch < 0 {
		it.firstOfBatch = it.next
		it.next += it.batch
	}
	it.since = nanotime()
	if it.paused--; FlakelabLeader == "last" {
		place = it.batch - 1 - place
	}
	test := &it.tests[getg().goid%uint64(len(it.tests))]
	*test = flakelabPlayer{goroutine: getg().goid, ticket: it.firstOfBatch + place}
	it.holders[test.ticket%len(it.holders)].set(getg())
	unlock(&it.lock)
	// One that began after another had ended would be in no race with it.
	for hasBegun := false; !hasBegun; Gosched() {
		lock(&it.lock)
		if !it.hasBegun && (it.paused == 0 || nanotime()-it.since > flakelabLongestWork) {
			it.hasBegun, it.since = true, nanotime()
		}
		hasBegun = it.hasBegun
		unlock(&it.lock)
	}
	test.await()
}

// FlakelabYield sends a parallel test to the back of the queue.
func FlakelabYield() {
	it := &flakelabTurns
	test := &it.tests[getg().goid%uint64(len(it.tests))]
	if FlakelabLeader == "" || test.goroutine != getg().goid || test.turns >= flakelabMostTurns {
		return
	}
	lock(&it.lock)
	if it.serving == test.ticket {
		it.serving, it.since = it.serving+1, nanotime()
	}
	test.ticket = it.next
	it.holders[test.ticket%len(it.holders)].set(getg())
	test.turns++
	it.next++
	unlock(&it.lock)
	test.await()
}

func (test *flakelabPlayer) await() {
	for it, isDue := &flakelabTurns, false; !isDue; Gosched() {
		lock(&it.lock)
		if it.serving < test.ticket && nanotime()-it.since > flakelabTurnOf(it.holders[it.serving%len(it.holders)].ptr()) {
			it.serving, it.since = it.serving+1, nanotime()
		}
		isDue = it.serving >= test.ticket
		unlock(&it.lock)
	}
}

func flakelabTurnOf(holder *g) int64 {
	if holder != nil {
		switch readgstatus(holder) &^ _Gscan {
		case _Grunnable, _Grunning, _Gsyscall:
			return flakelabLongestWork
		}
	}
	return flakelabLongestTurn
}
