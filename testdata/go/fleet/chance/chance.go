// Package chance stands in for luck, so that the planted flakes behave the same on every run of flakelab's tests.
package chance

import (
	"os"
	"path/filepath"
)

// Unlucky is true on the second and fifth of every five calls with this name, in whichever process.
func Unlucky(name string) bool {
	calls, err := os.OpenFile(filepath.Join(os.Getenv("OUTSIDE"), name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		panic(err)
	}
	defer calls.Close()
	calls.WriteString("x")
	count, _ := calls.Seek(0, 1)
	return count%5 == 2 || count%5 == 0
}
