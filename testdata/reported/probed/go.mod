module example.test/probed

go 1.22
