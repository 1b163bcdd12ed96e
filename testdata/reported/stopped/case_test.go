package stopped

import (
	"testing"
	"time"
)

func TestAReminderCanBeCalledOff(t *testing.T) {
	reminder := time.AfterFunc(50*time.Millisecond, func() {})
	if !reminder.Stop() {
		t.Fatal("the reminder had already gone out")
	}
}
