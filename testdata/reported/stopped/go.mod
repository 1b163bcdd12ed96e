module example.test/stopped

go 1.22
