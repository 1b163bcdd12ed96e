package probed

import "testing"

func uplink(ports map[string]bool, probe func(string)) string {
	for name, isUplink := range ports {
		probe(name)
		if isUplink {
			return name
		}
	}
	return ""
}

func TestEveryPortIsProbed(t *testing.T) {
	probes := 0
	uplink(map[string]bool{"eth1": false, "pf0": true}, func(string) { probes++ })
	if probes != 2 {
		t.Fatalf("%d of 2 ports were probed", probes)
	}
}
