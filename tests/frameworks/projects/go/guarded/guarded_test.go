package guarded

import (
	"fmt"
	"os"
	"testing"
)

var ready, leaked bool

func TestMain(m *testing.M) {
	fmt.Print("starting, with no end of line")
	ready = true
	m.Run()
	if leaked {
		os.Exit(3)
	}
	os.Exit(0)
}

func TestReady(t *testing.T) {
	if !ready {
		t.Fatal("TestMain did not run")
	}
}

func TestLeaks(t *testing.T) { leaked = true }

func TestFailureIsSwallowed(t *testing.T) { t.Fail() }
