// flakelab adds this file to each package's tests with -overlay, since go test cannot be told an order.
package PACKAGE_test

import (
	flakelabrand "math/rand"
	flakelabos "os"
	flakelabsort "sort"
	flakelabstrconv "strconv"
	flakelabstrings "strings"
	flakelabtesting "testing"
	_ "unsafe"
)

// The list that the generated main function is about to run.
//
//go:linkname flakelabTests main.tests
var flakelabTests []flakelabtesting.InternalTest

func init() {
	names, err := flakelabos.ReadFile(flakelabos.Getenv("FLAKELAB_TEST_ORDER"))
	if err != nil {
		return
	}
	places := make(map[string]int)
	for place, name := range flakelabstrings.Fields(string(names)) {
		places[name] = place + 1
	}
	if flakelabos.Getenv("FLAKELAB_FIND_SHUFFLE") != "" {
		flakelabos.Stdout.WriteString("\nshuffle " + flakelabFindShuffle(places) + "\n")
		flakelabos.Exit(0)
	}
	flakelabsort.SliceStable(flakelabTests, func(i, j int) bool {
		return places[flakelabTests[i].Name] < places[flakelabTests[j].Name]
	})
}

// flakelabFindShuffle returns the value of -shuffle under which a plain go test runs the tests in their places.
func flakelabFindShuffle(places map[string]int) string {
	for seed := 0; seed <= 5000; seed++ {
		tests := append([]flakelabtesting.InternalTest(nil), flakelabTests...)
		if seed > 0 {
			random := flakelabrand.New(flakelabrand.NewSource(int64(seed)))
			random.Shuffle(len(tests), func(i, j int) { tests[i], tests[j] = tests[j], tests[i] })
		}
		var order []int
		for _, test := range tests {
			if places[test.Name] > 0 {
				order = append(order, places[test.Name])
			}
		}
		if flakelabsort.IntsAreSorted(order) && seed == 0 {
			return "off"
		} else if flakelabsort.IntsAreSorted(order) {
			return flakelabstrconv.Itoa(seed)
		}
	}
	return "none"
}
