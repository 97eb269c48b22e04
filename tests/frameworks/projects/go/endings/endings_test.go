package endings

import (
	"flag"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"
)

var touched bool
var colour = flag.String("colour", "", "an argument of the project's own")

func first() bool { return os.Getenv("JR_ATTEMPT") == "1" }

func TestPass(t *testing.T) { touched = true }

func TestPassToo(t *testing.T) {
	if touched {
		t.Fatal("it shares a process")
	}
}

func TestGröße(t *testing.T) {}

func TestSurroundings(t *testing.T) {
	if _, err := os.Stat("endings_test.go"); err != nil {
		t.Fatal(err)
	}
	if testing.Short() != (*colour == "dark red") {
		t.Fatal("an argument was lost")
	}
}

func TestFlaky(t *testing.T) {
	t.Log("connecting")
	if first() {
		t.Fatal("no answer")
	}
}

func TestPanicsOnce(t *testing.T) {
	if first() {
		panic("boom")
	}
}

func TestHangsOnce(t *testing.T) {
	if first() {
		time.Sleep(time.Hour)
	}
}

func TestSkipped(t *testing.T) { t.Skip("not today") }

func TestSkipsAfterFailing(t *testing.T) {
	if first() {
		t.FailNow()
	}
	t.SkipNow()
}

func TestSubtests(t *testing.T) {
	t.Run("good", func(t *testing.T) { t.Parallel() })
	t.Run("bad one", func(t *testing.T) { t.Error("wrong total") })
}

func TestSubtestSkipsAfterFailing(t *testing.T) {
	t.Run("shy", func(t *testing.T) {
		if first() {
			t.FailNow()
		}
		t.SkipNow()
	})
}

func TestExitsWithZero(t *testing.T) { os.Exit(0) }

func TestImitatesAPass(t *testing.T) {
	fmt.Print("--- PASS: TestImitatesAPass (0.00s)\nPASS\n")
	syscall.Exit(0)
}

func TestImitatesAFailure(t *testing.T) {
	fmt.Print("--- FAIL: TestImitatesAFailure (0.00s)\npanic: not really\nFAIL")
}

func FuzzSeeds(f *testing.F) {
	f.Add(1)
	f.Add(2)
	f.Fuzz(func(t *testing.T, n int) {
		if n == 2 {
			t.Fatal("a bad seed")
		}
	})
}

func BenchmarkNever(b *testing.B) { b.Fatal("it is no test") }

/*
func TestInAComment(t *testing.T) {}
*/
