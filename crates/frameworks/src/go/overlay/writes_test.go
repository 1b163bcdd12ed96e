// Go makes its system calls itself, so the preloaded library cannot see them. flakelab adds this file with -overlay
// to keep the same log, through the hook that go test's own cache uses.
package PACKAGE_test

import (
	flakelabfmt "fmt"
	flakelabos "os"
	flakelabpath "path/filepath"
	flakelabruntime "runtime"
	flakelabstrings "strings"
	flakelabsyscall "syscall"
	_ "unsafe"
)

type flakelabHook interface {
	Getenv(string)
	Stat(string)
	Open(string)
	Chdir(string)
}

//go:linkname flakelabSetHook internal/testlog.SetLogger
func flakelabSetHook(flakelabHook)

type flakelabWrites struct{ log, scratch, checkout string }

func init() {
	if log := flakelabos.Getenv("FLAKELAB_WRITES"); log != "" {
		flakelabSetHook(flakelabWrites{log, flakelabos.Getenv("FLAKELAB_SCRATCH"), flakelabos.Getenv("FLAKELAB_ORIGIN")})
	}
}

func (flakelabWrites) Getenv(string) {}
func (flakelabWrites) Chdir(string)  {}

// MkdirAll looks for each folder before it creates it.
func (writes flakelabWrites) Stat(name string) {
	if called, caller := flakelabCall(); called == "os.Stat" && caller == "os.MkdirAll" {
		if path, found := writes.outside(name); path != "" && found == nil {
			writes.create(path)
		}
	}
}

// The hook is not told the flags, so what it does goes by the caller of OpenFile.
func (writes flakelabWrites) Open(name string) {
	called, caller := flakelabCall()
	if called != "os.OpenFile" {
		return
	}
	path, found := writes.outside(name)
	surelyWrites := caller == "os.Create" || caller == "os.WriteFile" || caller == "os.CreateTemp"
	switch isInCheckout := flakelabIsIn(path, writes.checkout); {
	case path == "" || isInCheckout && !surelyWrites:
	case isInCheckout || found == nil && caller != "os.Open":
		writes.create(path)
	case found != nil && caller != "os.Open":
		flakelabLog(writes.log, "opened", path, found)
	case found != nil && !found.IsDir():
		// The hook hears of no removal, so a file that is read may be one that is about to be put aside.
		flakelabLog(writes.log, "read", path, found)
	}
}

func (writes flakelabWrites) create(path string) {
	if flakelabIsIn(path, writes.checkout) {
		flakelabLog(writes.log, "refused", path, nil)
		// The hook has no other way to keep the call from going ahead.
		flakelabsyscall.Exit(1)
	}
	flakelabLog(writes.log, "created", path, nil)
}

// outside returns where a name really leads and what is there, or nothing if that is in the private copy.
func (writes flakelabWrites) outside(name string) (string, flakelabos.FileInfo) {
	if !flakelabpath.IsAbs(name) {
		directory, _ := flakelabsyscall.Getwd()
		name = flakelabpath.Join(directory, name)
	}
	path := flakelabResolve(flakelabpath.Clean(name))
	for _, folder := range []string{writes.scratch, "/dev", "/proc", "/sys"} {
		if flakelabIsIn(path, folder) {
			return "", nil
		}
	}
	found, _ := flakelabos.Lstat(path)
	return path, found
}

func flakelabIsIn(path, folder string) bool { return flakelabstrings.HasPrefix(path, folder+"/") }

// flakelabResolve follows links as far as the path exists.
func flakelabResolve(name string) string {
	if path, err := flakelabpath.EvalSymlinks(name); err == nil || flakelabpath.Dir(name) == name {
		return path
	}
	return flakelabpath.Join(flakelabResolve(flakelabpath.Dir(name)), flakelabpath.Base(name))
}

func flakelabLog(log, event, path string, found flakelabos.FileInfo) {
	stamp := ""
	if found != nil {
		stamp = flakelabfmt.Sprint(found.ModTime().Unix(), found.ModTime().Nanosecond(), found.Size())
	}
	test := ""
	flakelabEachCaller(func(function string) bool {
		names := flakelabstrings.Split(flakelabpath.Base(function), ".")
		if len(names) > 1 && flakelabstrings.HasPrefix(names[1], "Test") && names[1] != "TestMain" {
			test = names[1]
		}
		return true
	})
	flags := flakelabsyscall.O_WRONLY | flakelabsyscall.O_APPEND | flakelabsyscall.O_CLOEXEC
	if file, err := flakelabsyscall.Open(log, flags, 0); err == nil {
		fields := []string{event, flakelabfmt.Sprint(flakelabos.Getpid()), test, path, stamp, ""}
		flakelabsyscall.Write(file, []byte(flakelabstrings.Join(fields, "\x00")))
		flakelabsyscall.Close(file)
	}
}

// flakelabCall names the function of package os that called the hook, and the one that called that.
func flakelabCall() (called, caller string) {
	flakelabEachCaller(func(function string) bool {
		if called != "" {
			caller = function
		} else if flakelabstrings.HasPrefix(function, "os.") {
			called = function
		}
		return caller == ""
	})
	return called, caller
}

func flakelabEachCaller(goOn func(function string) bool) {
	var counters [64]uintptr
	frames := flakelabruntime.CallersFrames(counters[:flakelabruntime.Callers(3, counters[:])])
	for more := true; more; {
		var frame flakelabruntime.Frame
		frame, more = frames.Next()
		more = goOn(frame.Function) && more
	}
}
