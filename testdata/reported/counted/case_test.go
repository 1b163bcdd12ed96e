package counted

import (
	"runtime"
	"testing"
	"time"
)

func poll(stop chan struct{}) {
	go func() { <-stop }()
}

func TestAPollerStops(t *testing.T) {
	stop := make(chan struct{})
	poll(stop)
	time.Sleep(time.Millisecond)
	close(stop)
}

func TestAPollerHasItsOwnGoroutine(t *testing.T) {
	before, stop := runtime.NumGoroutine(), make(chan struct{})
	defer close(stop)
	poll(stop)
	if runtime.NumGoroutine() <= before {
		t.Fatal("no goroutine was started")
	}
}
